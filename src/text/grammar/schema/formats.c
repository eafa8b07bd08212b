// Each pattern keeps to the forms that common parsers take: no year 0, leap second, quoted mailbox or IPv6 host.
#include "text/grammar/schema/formats.h"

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
// :: has `before` groups on its left, and on its right none, or one and up to `more` others.
#define WITH_GAP(before, more) "|(" GROUP ":){" #before "}:" GROUPS(more)
#define EARLY_GAPS "|::" GROUPS(6) WITH_GAP(1, 5) WITH_GAP(2, 4) WITH_GAP(3, 3)
#define LATE_GAPS WITH_GAP(4, 2) WITH_GAP(5, 1) WITH_GAP(6, 0) "|(" GROUP ":){7}:"
#define IPV6 "(" GROUP ":){7}" GROUP EARLY_GAPS LATE_GAPS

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
#define UUID(version) HEX "{8}-" HEX "{4}-" version HEX "{3}-[89abAB]" HEX "{3}-" HEX "{12}"
#define BASE64(digit) "(" digit "{4})*(" digit "[AQgw]==|" digit "{2}[AEIMQUYcgkosw048]=)?"
#define IPV4 OCTET "(\\." OCTET "){3}"
#define DECIMAL "-?(0|[1-9]\\d{0,17})(\\.\\d{1,15})?"
#define WHOLE(text) .pattern = "^(" text ")$"

static const qn_schema_format formats[] = {
    {"date", WHOLE(DATE)},
    {"time", WHOLE(TIME)},
    {"date-time", WHOLE(DATE "T" TIME)},
    {"duration", WHOLE("P(" CALENDAR_SPAN "(" CLOCK_SPAN ")?|" CLOCK_SPAN "|" AMOUNT "W)")},
    {"uuid", WHOLE(HEX "{8}(-" HEX "{4}){3}-" HEX "{12}")},
    {"uuid1", WHOLE(UUID("1"))},
    {"uuid2", WHOLE(UUID("2"))},
    {"uuid3", WHOLE(UUID("3"))},
    {"uuid4", WHOLE(UUID("4"))},
    {"uuid5", WHOLE(UUID("5"))},
    {"uuid6", WHOLE(UUID("6"))},
    {"uuid7", WHOLE(UUID("7"))},
    {"uuid8", WHOLE(UUID("8"))},
    {"ipv4", WHOLE(IPV4)},
    {"ipvanyaddress", WHOLE(IPV4 "|" IPV6)},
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
    {"base64", WHOLE(BASE64("[A-Za-z0-9+/]"))},
    {"byte", WHOLE(BASE64("[A-Za-z0-9+/]"))},
    {"base64url", WHOLE(BASE64("[A-Za-z0-9_-]"))},

    // OpenAPI and pydantic define these as any string.
    {"password", .pattern = ""},
    {"binary", .pattern = ""},
    {"path", .pattern = ""},
    {"file-path", .pattern = ""},
    {"directory-path", .pattern = ""},

    // OpenAPI's numbers, which Google's APIs send as strings.
    {"int32", WHOLE("0|-?[1-9]\\d{0,8}"), {"-2147483648", "2147483647"}, true},
    {"uint32", WHOLE("0|[1-9]\\d{0,8}"), {"0", "4294967295"}, true},
    {"int64", WHOLE("0|-?[1-9]\\d{0,17}"), {"-9223372036854775808", "9223372036854775807"}, true},
    {"uint64", WHOLE("0|[1-9]\\d{0,18}"), {"0", "18446744073709551615"}, true},
    {"float", WHOLE(DECIMAL), {"-3.4e38", "3.4e38"}, false},
    {"double", WHOLE(DECIMAL)},
};

const qn_schema_format *qn_schema_format_named(qn_span name) {
    for (size_t at = 0; name.bytes && at < QN_COUNT(formats); at++) {
        if (qn_span_is(name, formats[at].name)) {
            return &formats[at];
        }
    }
    return NULL;
}
