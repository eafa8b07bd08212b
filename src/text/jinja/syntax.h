// The tree of a parsed template.
#ifndef QN_TEXT_JINJA_SYNTAX_H
#define QN_TEXT_JINJA_SYNTAX_H

#include "text/jinja/value.h"

// Each comment gives the form, in terms of the node's fields. A part that the source leaves out is NULL.
typedef enum jinja_node_kind {
    NODE_CONSTANT,    // value
    NODE_NAME,        // symbol, whose name is value
    NODE_LIST,        // [list]
    NODE_TUPLE,       // (list)
    NODE_DICT,        // {list}, where keys and values take turns
    NODE_ATTRIBUTE,   // left.value
    NODE_ITEM,        // left[right]
    NODE_SLICE,       // left[list], always with three bounds
    NODE_CALL,        // left(list)
    NODE_BUILTIN,     // left | value(list), or left is value(list); `variant` is true for a test
    NODE_NOT,         // not left
    NODE_SIGN,        // -left if variant, else +left
    NODE_OPERATOR,    // left variant right
    NODE_LOGIC,       // left or right if variant, else left and right
    NODE_COMPARE,     // left list, a chain of NODE_OPERAND
    NODE_CONDITIONAL, // left if condition else right
    NODE_CAPTURE,     // the text of body: what a set block or a filter block works on

    NODE_OPERAND, // variant left, within a comparison
    NODE_KEYWORD, // value=left, among arguments
    NODE_SPREAD,  // **left if variant, else *left, among arguments

    NODE_PRINT, // {{ left }}, and plain text
    NODE_IF,    // if condition: body, else: right. An elif is an if alone in the else
    NODE_FOR,   // for left in list if condition: body, else: right; `variant` is true if recursive
    NODE_SET,   // set left = right. A macro statement is one too
    NODE_WITH,  // with list, a chain of NODE_SET: body
    NODE_JUMP,  // break or continue, by variant

    NODE_MACRO, // value(list): body, as an expression. A parameter is a NODE_NAME with its default in right
    NODE_KIND_COUNT,
} jinja_node_kind;

typedef enum jinja_flow {
    JINJA_GO_ON,
    JINJA_BREAK,
    JINJA_CONTINUE,
} jinja_flow;

// Names are numbered as they are met, and these come first. The variant of a macro has the bit of each that it uses.
enum {
    JINJA_SYMBOL_LOOP,
    JINJA_SYMBOL_CALLER,
    JINJA_SYMBOL_VARARGS,
    JINJA_SYMBOL_KWARGS,
};

typedef struct jinja_node {
    jinja_node_kind kind;
    uint32_t line;
    uint32_t symbol;
    int variant;
    jinja_value value;
    const struct jinja_builtin *builtin; // NULL if no filter or test has the name
    struct jinja_node *left;
    struct jinja_node *right;
    struct jinja_node *condition;
    struct jinja_node *list;
    struct jinja_node *body;
    struct jinja_node *next; // in a list or a body
} jinja_node;

#endif
