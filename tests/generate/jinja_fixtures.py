"""Writes tests/fixtures/jinja/cases.json: small templates, and what Jinja2 makes of each (null where it raises)."""

import json
import sys
from pathlib import Path

TESTS = Path(__file__).resolve().parents[1]

VARIABLES = {
    "text": "Héllo, wörld 世界!",
    "odd": "a\0b\t'\"\\\x7f\u00a0\u2028😀",
    "numbers": [3, 1, 2],
    "floats": [0.1, 1.0, -0.0, 1e16, 1e15, 1.5e-5, 0.0001, 5e-324, 1.7976931348623157e308],
    "big": [2**63 - 1, -(2**63), 2**64 - 1],
    "table": {"z": 1, "a": [True, None], "items": "x", "B": {}},
    "people": [{"name": "bo", "age": 30}, {"name": "Al", "age": 25, "pet": "cat"}, {"name": "cy", "age": 30}],
    "tree": [{"id": 1, "kids": [{"id": 2, "kids": [{"id": 3}]}]}, {"id": 4}],
}

# Each is printed with {{ }}. Two semicolons or a line end separate them.
EXPRESSIONS = r"""
1 + 2 * 3 ;; 2 ** 3 ** 2 ;; -2 ** 2 ;; 2 ** -1 ;; 7 / 2 ;; -7 // 2 ;; -7 % 3 ;; 7 % -3 ;; -7.5 // 2 ;; -7.5 % 2
1 / 0 ;; 1 % 0 ;; true + true ;; 1 ~ 2 * 3 ;; 1 + 2 ~ 3 ;; 0x1F + 0o7 + 0b11 + 1_000 ;; 1e3 ;; 1.5E-7 ;; 01 ;; 1.
0.1 + 0.2 ;; floats ;; floats|tojson ;; big ;; big|tojson ;; big[2] > big[0] ;; 123456789012345678901234567890
'a' 'b' "c" ;; 'a\n\x41\u00e9\101\q\'' ;; '\x4' ;; 'a' + 1 ;; 'ab' * 3 ;; 2 * [1] ;; [1] + [2] ;; [1] + (2,)
(1,) ;; () ;; 1, 2 ;; [1, 2,] ;; {'a': 1, 'a': 2, 3: (4, 5)} ;; {[1]: 2} ;; {1: 'a'}[1.0] ;; table ;; [odd, "it's"]
1 < 2 < 3 ;; 3 > 2 > 2 ;; 1 == 1.0 == true ;; 'a' < 'B' ;; [1, 2] < [1, 3] ;; 1 < 'a' ;; none < 1 ;; (1,) == [1]
{'a': 1, 'b': 2} == {'b': 2, 'a': 1} ;; 'ö' in text ;; 1 in text ;; 4 not in numbers ;; 'z' in table ;; 1 in none
0 or '' or 'x' ;; 1 and [] ;; not 1 == 2 ;; 'a' if 0 ;; 'a' if 0 else 'b' if 1 else 'c' ;; -numbers[0]|abs
nope ;; [nope] ;; nope.a ;; nope[0] ;; nope() ;; nope + 1 ;; nope ~ 'a' ;; nope|length ;; nope|list ;; nope|int
nope == nada ;; 1 in nope ;; nope|tojson ;; nope is iterable ;; nope is sequence ;; nope|trim ;; nope|items|list
table.nope ;; table.nope.more ;; none.a ;; tools[1:] ;; table['items'] ;; table.items is callable ;; table.a.0
numbers[-1] ;; numbers[3] ;; numbers[-4] ;; numbers['a'] ;; numbers[::-1] ;; numbers[1:][::-1][0] ;; numbers[-9:9]
numbers[2:0:-1] ;; numbers[::0] ;; numbers[::-1] + [9] ;; text[1] ;; text[-2] ;; text[99] ;; text[-99] ;; text[-16]
text[-17] ;; text[1:-2] ;; text[::-2] ;; text[5:2] ;; text|length ;; odd ;; odd|length ;; range(10)[2:8:3]|list
range(3) ;; range(5, 0, -2)|list ;; range(1.5) ;; range(200000) ;; dict(a=1, b=2) ;; dict([(1, 2)], c=3)
namespace(a=1) ;; namespace({'a': 1}).a ;; dict(**table).z ;; range(*[1, 3])|list ;; raise_exception('no')
numbers.append(1) ;; table.update is defined ;; numbers.index(2) ;; numbers.count(1) ;; table.get('q') ;; table.keys()
table.get('q', 5) ;; table.values()|list ;; table.items() ;; table.keys()[0] ;; table.__class__ ;; table.copy()
' a  b '.split() ;; ' a b c '.split(none, 1) ;; ' a b c '.rsplit(none, 1) ;; 'a,,b'.split(',') ;; 'a'.split('')
'a,b,c'.rsplit(',', 1) ;; ''.split(',') ;; 'a\r\nb\n\nc'.splitlines() ;; 'a\nb'.splitlines(true) ;; text.strip('H!界')
'\u00a0 a\n'.lstrip() ;; 'a\n\n'.rstrip('\n') ;; text.startswith(('x', 'Hé')) ;; text.endswith('d', 0, 12)
text.find('w') ;; text.rfind('l') ;; text.find('l', 4) ;; text.find('', 99) ;; text.index('q') ;; text.count('l')
'aaa'.replace('a', 'bb', 2) ;; 'éa'.replace('', '-') ;; 'a=b=c'.partition('=') ;; 'abc'.rpartition('=')
'-'.join(['a', 'b']) ;; '-'.join(numbers) ;; 'abc'.removeprefix('a').removesuffix('x') ;; 'ab'.center(5, '*')
'a'.ljust(3) ~ 'b'.rjust(3, 'é') ;; '-5'.zfill(4) ;; 'a\tb'.expandtabs(4) ;; 'straße ﬁn'.upper() ;; 'ΟΔΟΣ İ'.lower()
"it's a-b".title() ;; "it's a-b (c"|title ;; 'éA'.capitalize() ;; 'aB'.swapcase() ;; 'Straße'.casefold()
['12'.isdigit(), ''.isdigit(), 'é'.isalpha(), 'a1'.isalnum(), ' '.isspace(), 'Ab Cd'.istitle(), 'A1'.isupper()]
'%s and %r' % ('a', 'b') ;; '%5d|%-5d|%05d|%+d|%.3d' % (1, 2, -3, 4, 5) ;; '%.2f %e %g' % (1.005, 12345.678, 1e-5)
'%x %#o %c %%' % (255, 8, 233) ;; '%(z)s' % table ;; '%s' % numbers ;; '%s %s' % 1 ;; 'a' % 1 ;; '%d' % 'a'
'%5.2s|%*d' % ('éab', 3, 1) ;; '%s-%s'|format(1, 2) ;; '%(a)s'|format(a=1) ;; '%a' % text ;; '%d' % 2.9
'{} {}'.format(1, none) ;; '{1}{0}{{}}'.format('a', 'b') ;; '{a!r:>6}'.format(a='x') ;; '{0.z}{0[a][0]}'.format(table)
'{:*^7}|{:08.3f}|{:,}|{:#x}|{:.1%}|{:b}'.format('é', -3.14159, 1234567, 255, 0.256, 5) ;; '{:{}}|'.format('a', 3)
'{:08,}|{:.3}|{:.3}|{:.3}'.format(1234, 1.0, 100.0, 3.14159) ;; '{} {}'.format(1) ;; '{'.format() ;; '{:d}'.format('a')
table|tojson ;; table|tojson(indent=2) ;; table|tojson(indent='\t', sort_keys=true) ;; numbers|tojson(indent=0)
table|tojson(separators=(',', ':')) ;; odd|tojson ;; odd|tojson(ensure_ascii=true) ;; {1: 2, none: 1.5}|tojson
range(2)|tojson ;; numbers|select|tojson ;; 'nan'|float|tojson ;; table|tojson(nope=1)
nope|default('d') ;; none|default('d') ;; ''|d('d', true) ;; none|string ;; ' a '|trim ;; 'xax'|trim('x') ;; none|upper
'a b'|replace(' ', 1) ;; 'a'|center(4) ;; 'a\n\nb\n'|indent(2) ;; 'a\n\nb'|indent('>', true, true) ;; 1|indent
'foo bar baz qux'|truncate(9) ;; 'foo bar baz qux'|truncate(9, true, '…', 0) ;; text|wordcount ;; text|urlencode
'a well-known long-winded sentence--or so  it seems\n\nnext'|wordwrap(9) ;; 'ab abcdefghij k'|wordwrap(4)
'ab abcdefghij k'|wordwrap(4, false, '/') ;; {'a b': 'c/d'}|urlencode ;; {'a': '<', 'b': none}|xmlattr
'<a href="x">&\''|e ;; '<'|safe|e ;; '<'|safe|forceescape ;; '<'|safe + '<' ;; '<' + '<'|safe ;; '<'|safe ~ '<'
('%s'|safe) % '<' ;; ['<'|safe] ;; ('<'|safe).join(['<', '>']) ;; '<'|safe|trim is escaped ;; table|attr('z')
'42'|int ;; ' -4_2 '|int ;; '4.9'|int ;; 'x'|int(7) ;; 'ff'|int(base=16) ;; none|int ;; -2.7|int ;; '1e3'|float
'.5'|float ;; 'x'|float ;; true|float ;; 2.5|round ;; 2.675|round(2) ;; 2.1|round(0, 'ceil') ;; 1250|round(-2)
3|round
1|filesizeformat ;; 1500000|filesizeformat ;; 2048|filesizeformat(true) ;; 1|length ;; text|first ;; text|last
[]|first ;; table|first ;; table|list ;; 'aé'|list ;; text|reverse ;; numbers|reverse|list ;; numbers|join(', ')
people|join('/', attribute='name') ;; numbers|sum ;; people|sum('age', 1) ;; numbers|min ;; ['a', 'B']|max ;; []|max
people|max(attribute='age') ;; numbers|sort(reverse=true) ;; people|sort(attribute='age,name') ;; [1, 'a']|sort
['b', 'A', 'a']|sort ;; ['b', 'a', 'C']|sort(case_sensitive=true) ;; table|dictsort
{'a': 2, 'b': 1}|dictsort(by='value')
['a', 'A', 1, 1.0, 2]|unique|list ;; (range(30)|list * 2)|unique|sum ;; people|groupby('age') ;; table|items|list
people|groupby('pet', 'none')|map(attribute='grouper')|list ;; range(5)|batch(2, 0)|list ;; range(7)|slice(3, 'x')|list
numbers|map('string')|list ;; people|map(attribute='pet', default='-')|join ;; ['a']|map('replace', 'a', 'b')|list
numbers|select('odd')|list ;; numbers|reject('>', 1)|list ;; [0, 1]|select|list ;; people|selectattr('pet')|list
people|rejectattr('age', 'equalto', 30)|list ;; people|selectattr('name', 'in', ['bo'])|first ;; none|select|list
numbers|select|length ;; 'yes' if []|select else 'no' ;; numbers|select|last ;; numbers|select('nope')|list ;; 1|nope
[1 is integer, true is integer, true is number, 1.0 is float, 1 is true, none is none, text is sequence]
[table is mapping, table is iterable, 1 is iterable, 9 is divisibleby 3, 2 is even, 1 is not odd, 'a' is lower]
[1 is in numbers, 1 is ge(2), none is sameas none, 'trim' is filter, 'odd' is test, range is callable, 0 is false]
"""

# One a line, with ¶ for a line end within it.
TEMPLATES = r"""
a¶¶
  {% if true %}¶  a¶  {% endif %}¶b
a  {% if true %} b {% endif %}  c
a ¶ {%- if true -%} ¶ b ¶ {%- endif -%} ¶ c
  {%+ if true +%}¶a{% endif %}
  {{ 1 }}¶  {{- 2 -}}  ¶3
  {# note #}¶a {#- b -#} c {#+ d +#}¶e
{% if true %}¶  {% if true %}a{% endif %}  {% endif %}
  {% raw %}¶{{ a }}{% if %}¶  {% endraw %}¶b
a {%- raw -%} b {%- endraw -%} c
{{ '}}' }}{{ {'a': {'b': 1}} }} { } %} #}
{% raw %}a
{# a
{{ 1
{{ (1 }}
{{ }}
{% if 1 %}
{% endif %}
{% if 1 %}{% endfor %}
{% nope %}
{% break %}
{% set true = 1 %}
{% if 0 %}a{% elif 0 %}b{% elif 1: %}c{% else %}d{% endif %}
{% if 0 %}{% else %}{% if 0 %}a{% endif %}b{% endif %}
{% if false %}{{ 1|nope }}{{ 1 is nope }}{% endif %}fine
{% set a = 1 %}{% for i in numbers %}{{ a }}{% set a = a + i %}{{ a }}{% endfor %}{{ a }}{{ i }}
{% if true %}{% set a = 1 %}{% endif %}{{ a }}
{% set text = text ~ '?' %}{{ text }}
{% set a, (b, c) = 1, 'xy' %}{{ a }}{{ b }}{{ c }}
{% set a, b = numbers %}
{% set ns = namespace(n=0) %}{% for i in numbers %}{% set ns.n = ns.n + i %}{% endfor %}{{ ns.n }}
{% set table.a = 1 %}
{% set a = 'x' ~ text %}{% set b = a ~ 1 %}{% set c = a ~ 2 %}{{ 3 ~ a }}{{ 4 ~ a }}{{ a }}{{ b }}{{ c }}
{% set a = numbers + [0] %}{% set b = a + [1] %}{% set c = a + [2] %}{{ a }}{{ b }}{{ c }}
{% set a %} x{% set b = 1 %} {% endset %}[{{ a }}{{ b }}]
{% set a | trim | upper %} x {% endset %}[{{ a }}]
{% filter upper | replace('A', 'b') %}a{{ 'c' }}{% endfilter %}
{% set a = 1 %}{% with a = 2, b = a %}{{ a }}{{ b }}{% endwith %}{{ a }}{{ b }}
{% generation %}a{% set b = 1 %}{% endgeneration %}{{ b }}
{% print 1, 2 %}
{% set g = numbers|select %}{{ g|first }}{{ g|list }}{{ g|list }}
{% for i in [] %}a{% else %}b{% endfor %}{% for i in nope %}a{% endfor %}
{% for i in none %}{% endfor %}
{% for i in numbers %}{% break %}{% else %}b{% endfor %}
{% for i in range(9) %}{% if i == 1 %}{% continue %}{% elif i == 4 %}{% break %}{% endif %}{{ i }}{% endfor %}
{% for i in numbers %}{% filter upper %}a{% break %}{% endfilter %}{% endfor %}
{% for k, v in table.items() %}{{ k }}={{ v }};{% endfor %}{% for c in 'aé' %}{{ c }},{% endfor %}
{% for i in numbers if i > 1 %}{{ [loop.index, loop.index0, loop.revindex, loop.revindex0, loop.length] }}{% endfor %}
{% for i in numbers %}{{ [loop.first, loop.last, loop.previtem, loop.nextitem, loop.cycle('a', 'b')] }}{% endfor %}
{% for i in [1, 1, 2] %}{{ loop.changed(i) }}{% for j in 'ab' %}{{ loop.index }}{% endfor %}{{loop.last}}{% endfor %}
{% set ns = namespace(go=true) %}{% for i in numbers if ns.go %}{{ i }}{% set ns.go = false %}{% endfor %}
{% for n in tree recursive %}({{ n.id }}@{{ loop.depth }}{{ loop(n.kids) }}){% else %}-{% endfor %}
{% for n in tree %}{{ loop(n) }}{% endfor %}
{% macro m(a, b=2, c=b + 1) %}{{ [a, b, c] }}{% endmacro %}{{ m(1) }}{{ m(1, c=5) }}{{ m() }}{{ m(1, nope, 3) }}
{% macro m(a) %}{% endmacro %}{{ m(1, 2) }}
{% macro m(a) %}{% endmacro %}{{ m(1, a=2) }}
{% macro m(a=1, b) %}{% endmacro %}
{% macro m(a) %}{{ varargs }}{{ kwargs }}{% endmacro %}{{ m(1, 2, 3, 4, 5, x=6) }}{{ m(*numbers, **{'y': 1}) }}
{% macro m(n) %}{{ n }}{{ m(n - 1) if n }}{% endmacro %}{{ m(50)|length }}
{% macro m() %}{{ a }}{{ i }}{% set a = 2 %}{% endmacro %}{% set a = 1 %}{% for i in [7] %}{{ m() }}{% endfor %}{{ a }}
{% macro m(text) %}[{{ text }}]{% endmacro %}{{ m() }}
{% macro m() %}<{{ caller(1) }}>{% endmacro %}{% for i in 'a' %}{% call(n) m() %}{{ n }}{{ i }}{% endcall %}{% endfor %}
{% macro m() %}{{ caller is defined }}{% endmacro %}{{ m() }}
{% macro m() %}{% endmacro %}{% call m() %}{% endcall %}
{% set c = cycler(1, 2) %}{{ c.next() }}{{ c.current }}{{ c.next() }}{{ c.next() }}{{ c.reset() }}{{ c.current }}
{% set j = joiner('|') %}{% for i in numbers %}{{ j() }}{{ i }}{% endfor %}
{% set f = text.split %}{{ f(',') }}
{{ strftime_now('%%|%z|é')}}{{ strftime_now('%Y-%m-%d %H:%M:%S.%f %b')|length }}
"""


def main() -> None:
    sys.path.insert(0, str(TESTS / "reference"))
    from jinja_reference import render

    sources = ["{{ " + part + " }}" for line in EXPRESSIONS.strip().splitlines() for part in line.split(" ;; ")]
    sources += [line.replace("¶", "\n") for line in TEMPLATES.strip().splitlines()]
    sources += ["{% if true %}\r\na\rb{{ 'c\r\nd' }}{% endif %}\r\n", ""]
    cases = ",\n".join(json.dumps([source, render(source, VARIABLES)]) for source in sources)

    path = TESTS / "fixtures" / "jinja" / "cases.json"
    path.parent.mkdir(exist_ok=True)
    path.write_text(f'{{"variables": {json.dumps(VARIABLES)},\n"cases": [\n{cases}\n]}}\n', encoding="utf-8")


if __name__ == "__main__":
    main()
