// Each pattern keeps to the forms that common parsers take: no year 0, leap second, quoted mailbox or IPv6 host.
#include "text/grammar/schema/formats.h"

#include <string.h>

#include "base/checked.h"

#define FOURTH "(0[48]|[2468][048]|[13579][26])"
#define MONTH_AND_DAY "((0[1-9]|1[0-2])-(0[1-9]|1\\d|2[0-8])|(0[13-9]|1[0-2])-(29|30)|(0[13578]|1[02])-31)"
#define DATE "(([1-9]\\d{3}|0[1-9]\\d\\d|00[1-9]\\d|000[1-9])-" MONTH_AND_DAY "|(\\d\\d" FOURTH "|" FOURTH "00)-02-29)"
#define MINUTE "([01]\\d|2[0-3]):[0-5]\\d"
#define TIME MINUTE ":[0-5]\\d(\\.\\d{1,9})?(Z|[+-]" MINUTE ")"

#define AMOUNT "\\d{1,9}"
#define CLOCK_SPAN "T(" AMOUNT "H(" AMOUNT "M(" AMOUNT "S)?)?|" AMOUNT "M(" AMOUNT "S)?|" AMOUNT "S)"
#define CALENDAR_SPAN "(" AMOUNT "Y(" AMOUNT "M(" AMOUNT "D)?)?|" AMOUNT "M(" AMOUNT "D)?|" AMOUNT "D)"

#define HEX "[0-9a-fA-F]"
#define OCTET "(25[0-5]|2[0-4]\\d|1\\d\\d|[1-9]?\\d)"
#define GROUP HEX "{1,4}"
#define GROUPS(more) "(" GROUP "(:" GROUP "){0," #more "})?"
#define IPV6                                                                                                           \
    "(" GROUP ":){7}" GROUP                                                                                            \
    "|::" GROUPS(6) "|(" GROUP ":):" GROUPS(5) "|(" GROUP ":){2}:" GROUPS(4) "|(" GROUP ":){3}:" GROUPS(               \
        3) "|(" GROUP ":){4}:" GROUPS(2) "|(" GROUP ":){5}:" GROUPS(1) "|(" GROUP ":){6}:" GROUPS(0) "|(" GROUP        \
                                                                                                     ":){7}:"

// Two dashes in a row may begin Punycode, which has rules of its own.
#define LABEL "[a-zA-Z0-9](-?[a-zA-Z0-9]){0,30}"
#define HOST "(" LABEL "\\.){0,3}" LABEL
#define ATOM "[a-zA-Z0-9!#$%&'*+/=?^_`{|}~-]+"
#define EMAIL ATOM "(\\." ATOM ")*@(" LABEL "\\.){1,3}[a-zA-Z]{2,24}"

#define PATH_CHARACTER "([a-zA-Z0-9._~!$&'()*+,;=:@-]|%" HEX HEX ")"
#define PATH "(/" PATH_CHARACTER "*)*"
#define QUERY "(\\?(" PATH_CHARACTER "|[/?])*)?(#(" PATH_CHARACTER "|[/?])*)?"
#define AUTHORITY "[a-zA-Z0-9]+([.-][a-zA-Z0-9]+)*(:\\d{1,4}|:[1-5]\\d{4})?"
#define URI "([a-z][a-z0-9+.-]{0,15}://" AUTHORITY "|(mailto|urn|tel|news|data):" PATH_CHARACTER "+)" PATH QUERY
#define RELATIVE_URI "(/?[a-zA-Z0-9._~-]+" PATH "|/)?" QUERY

#define POINTER "(/([^~/]|~[01])*)*"
#define WHOLE(pattern) "^(" pattern ")$"

static const struct {
    const char *name;
    const char *pattern;
} formats[] = {
    {"date", WHOLE(DATE)},
    {"time", WHOLE(TIME)},
    {"date-time", WHOLE(DATE "T" TIME)},
    {"duration", WHOLE("P(" CALENDAR_SPAN "(" CLOCK_SPAN ")?|" CLOCK_SPAN "|" AMOUNT "W)")},
    {"uuid", WHOLE(HEX "{8}(-" HEX "{4}){3}-" HEX "{12}")},
    {"uuid4", WHOLE(HEX "{8}-" HEX "{4}-4" HEX "{3}-[89abAB]" HEX "{3}-" HEX "{12}")},
    {"ipv4", WHOLE(OCTET "(\\." OCTET "){3}")},
    {"ipv6", WHOLE(IPV6)},
    {"hostname", WHOLE(HOST)},
    {"idn-hostname", WHOLE(HOST)},
    {"email", WHOLE(EMAIL)},
    {"idn-email", WHOLE(EMAIL)},
    {"uri", WHOLE(URI)},
    {"iri", WHOLE(URI)},
    {"uri-reference", WHOLE(URI "|" RELATIVE_URI)},
    {"iri-reference", WHOLE(URI "|" RELATIVE_URI)},
    {"json-pointer", WHOLE(POINTER)},
    {"relative-json-pointer", WHOLE("(0|[1-9]\\d{0,8})(#|" POINTER ")")},

    // OpenAPI and pydantic define these as any string.
    {"password", ""},
    {"binary", ""},
    {"path", ""},
};

const char *qn_format_pattern(const char *format) {
    for (size_t at = 0; at < QN_COUNT(formats); at++) {
        if (strcmp(formats[at].name, format) == 0) {
            return formats[at].pattern;
        }
    }
    return NULL;
}
