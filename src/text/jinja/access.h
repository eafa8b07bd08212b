// Attributes, items and slices.
#ifndef QN_TEXT_JINJA_ACCESS_H
#define QN_TEXT_JINJA_ACCESS_H

#include "text/jinja/run.h"

// `object.name`, which prefers an attribute to an item, and `object[key]`, which prefers the item. What is missing is
// undefined, but looking into something undefined fails.
jinja_value qn_jinja_get_attribute(jinja_run *run, jinja_value object, jinja_value name);
jinja_value qn_jinja_get_item(jinja_run *run, jinja_value object, jinja_value key);

// An attribute and never an item.
jinja_value qn_jinja_get_only_attribute(jinja_run *run, jinja_value object, jinja_value name);

// Follows a filter's `attribute` argument, such as "function.name" or 0. `fallback`, if given, replaces each step that
// is undefined.
jinja_value qn_jinja_get_path(jinja_run *run, jinja_value object, jinja_value path, jinja_value fallback);

// Each bound is an integer, none or absent.
jinja_value qn_jinja_slice(jinja_run *run, jinja_value object, jinja_value start, jinja_value stop, jinja_value step);

#endif
