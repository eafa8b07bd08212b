// Variables and their scopes.
#include "text/jinja/scope.h"

enum {
    BINDINGS_PER_STEP = 8
};

typedef struct jinja_binding {
    struct jinja_binding *next;
    uint32_t symbol;
    jinja_value value;
} jinja_binding;

struct jinja_scope {
    jinja_scope *parent; // or the next spare one
    jinja_binding *bindings;
    bool kept;
};

jinja_scope *qn_jinja_open_scope(jinja_run *run, jinja_scope *parent) {
    jinja_scope *previous = run->scope;
    jinja_scope *scope = run->spare_scopes;
    if (scope) {
        run->spare_scopes = scope->parent;
    } else {
        scope = qn_jinja_alloc(run, 1, sizeof *scope);
    }
    if (scope) {
        *scope = (jinja_scope){.parent = parent};
        run->scope = scope;
    }
    return previous;
}

void qn_jinja_close_scope(jinja_run *run, jinja_scope *previous) {
    jinja_scope *scope = run->scope;
    run->scope = previous;
    if (run->failed || scope->kept) {
        return;
    }

    while (scope->bindings) {
        jinja_binding *binding = scope->bindings;
        scope->bindings = binding->next;
        binding->next = run->spare_bindings;
        run->spare_bindings = binding;
    }
    scope->parent = run->spare_scopes;
    run->spare_scopes = scope;
}

jinja_scope *qn_jinja_keep_scope(jinja_run *run) {
    for (jinja_scope *scope = run->scope; scope && !scope->kept; scope = scope->parent) {
        scope->kept = true;
    }
    return run->scope;
}

static jinja_binding *find_binding(jinja_run *run, const jinja_scope *scope, uint32_t symbol) {
    size_t passed = 0;
    jinja_binding *binding = scope->bindings;
    for (; binding && binding->symbol != symbol; binding = binding->next) {
        passed++;
    }
    run->steps += passed / BINDINGS_PER_STEP;
    return binding;
}

void qn_jinja_bind(jinja_run *run, uint32_t symbol, jinja_value value) {
    if (run->failed) {
        return;
    }
    jinja_binding *binding = find_binding(run, run->scope, symbol);
    if (binding) {
        binding->value = value;
        return;
    }

    binding = run->spare_bindings;
    if (binding) {
        run->spare_bindings = binding->next;
    } else {
        binding = qn_jinja_alloc(run, 1, sizeof *binding);
    }
    if (binding) {
        *binding = (jinja_binding){run->scope->bindings, symbol, value};
        run->scope->bindings = binding;
    }
}

jinja_value qn_jinja_look_up(jinja_run *run, uint32_t symbol) {
    for (const jinja_scope *scope = run->scope; scope; scope = scope->parent) {
        const jinja_binding *binding = find_binding(run, scope, symbol);
        if (binding) {
            return binding->value;
        }
    }
    return run->globals[symbol];
}
