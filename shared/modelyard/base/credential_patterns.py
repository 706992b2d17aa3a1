"""What credentials look like, and what only resembles them. `credentials` applies these."""

import re

_CODE = """
    py pyi js jsx mjs cjs ts tsx mts cts vue svelte astro go rs java kt kts scala groovy clj c h cc
    cpp cxx hpp m mm cs fs vb swift dart rb erb php pl pm lua r jl ex exs erl hs ml zig nim sol sql
    pyx bzl graphql gql proto html css scss less j2 jinja tpl hh hxx tcc inl cu y l ino pas f90 elm
    nix rake gemspec gradle cmake coffee cr el lisp scm rkt tcl gd cshtml razor twig hbs ipynb patch
    diff
"""
CODE_SUFFIXES = frozenset(f".{suffix}" for suffix in _CODE.split())
PROSE_SUFFIXES = frozenset({".md", ".mdx", ".rst", ".adoc", ".tex", ".po", ".snap", ".feature"})
# How code starts in a file whose name does not tell. A shell script sets variables as settings do.
CODE_START = re.compile(r"#!.*\b(?:python|node|deno|bun|ruby|perl|php)|<\?php|// |/\*|#include")
TEST_PATH = re.compile(r"(?:^|[/_.])(?:tests?|specs?|conftest|fixtures?)[/_.]|[a-z]Tests?\.")

PRIVATE_KEY = re.compile(
    r"""(?: -----BEGIN[ A-Z0-9]{0,20}PRIVATE\ KEY(?:\ BLOCK)?----- | Private-Lines:\ \d+ )
        (?P<value> (?: (?! -----(?:END|BEGIN) | Private-MAC | Private-Lines ) . ){0,10000}+ )
        (?: -----END | Private-MAC | \Z )""",
    re.X | re.S,
)

VENDOR_TOKEN = re.compile(
    r"""(?: (?<![\w/+-]) | (?<=^[+-]) ) (?P<value>
        sk-(?:[a-z0-9]{2,8}-){0,3} (?=[\w-]{0,40}?[A-Za-z0-9]{20}) [\w-]{20,}
      | (?: gh[pousr] | github_pat | hf | npm | gsk | r8 | dop_v1 | whsec | [sr]k_(?:live|test)
          | lin_api | sbp | shpat | ntn ) _ (?=\w{0,30}?[A-Za-z0-9]{20}) \w{20,}
      | (?: glpat | xox[abeprs] | xapp | xai | pplx | tvly | nvapi | GOCSPX | pypi
          | AGE-SECRET-KEY ) - (?=[\w-]{0,60}?[A-Za-z0-9]{16}) [\w-]{20,}
      | my_ (?=[\w-]{0,40}?[A-Z]) [\w-]{43} (?![\w-])                 # Modelyard's own
      | A[KS]IA[A-Z0-9]{16} \b (?: [,;:\t\ "]{1,3} [\w/+]{40} \b )?   # AWS, as its CSV has them
      | AIza[\w-]{35} | ya29\.[\w-]{20,}
      | \$(?:apr1|2[aby]\$\d\d|[56y])\$[\w./$]{20,}                  # a hashed password
      | SG\.[\w-]{22}\.[\w-]{43}
      | eyJ[\w-]{10,2000}+\.eyJ[\w-]{10,}+\.[\w-]{16,}
      | hooks\.slack\.com/services/[\w/]{30,} | discord(?:app)?\.com/api/webhooks/[\w/-]{50,}
    )""",
    re.X | re.A | re.M,
)

# Passwords that are known by their place.
LOGINS = (
    re.compile(r"://[^\s:/\"'<>]{0,100}+:(?P<value>[^\s/\"'<>]{1,200})@[\w\[$]"),
    re.compile(r"\bcurl\b[^\n]{0,300}? (?:-u|--user) [\"']?[\w.@-]++:(?P<value>[^\s\"']++)"),
    re.compile(r"\b(?:mysql|mariadb)\w*+ [^\n]{0,200}?(?<= )-p[\"']?(?P<value>[^\s\"']++)"),
    # SQL, and Gradle
    re.compile(r"(?:\bPASSWORD|IDENTIFIED BY|(?:store|key)Password) '(?P<value>[^\s']++)'"),
    # .netrc
    re.compile(r"\blogin\s{1,20}\S{1,100}\s{1,20}password\s{1,20}(?P<value>\S+)"),
    # msmtp's config, and Redis's
    re.compile(r"^[ \t+-]{0,20}(?:password|requirepass) {1,20}\"?(?P<value>[^\s\"]+)\"?\r?$", re.M),
    # .pgpass
    re.compile(r"^[\w.*+-]++:(?:\d{4,5}|\*):[\w*-]++:[\w.@*-]++:(?P<value>\S+)\r?$", re.M),
)

# The ways to give a value a name. Each match ends where the value starts.
_NAME = r"(?P<name>[A-Za-z_][\w.-]{0,80}+)"
ASSIGNMENTS = tuple(
    re.compile(pattern, re.X | re.A)
    for pattern in (
        # NAME=value, name: value, "name": "value" and name => 'value'
        rf"""(?<![\w.$]) (?<!\w-|\$\{{) {_NAME} ["'\]]{{0,2}}
             [ \t\xa0]*+ (?: => | := | =(?!=) | :(?!//|:) ) [ \t\xa0]*+
             (?: [>|]-?\r?\n\ ++ | \[\s{{0,40}}(?=["']) )?  # YAML's next line, or a list""",
        # name: Type = "value"
        rf"""\b(?:const|let|var|val|static)\ {_NAME} :\ [\w&'\ ]{{1,20}}? \ =\ (?=["'])""",
        # A variable in a Dockerfile, fish, csh, Windows's shell or C
        rf"""(?: \b(?:ENV|setenv|setx|set\ -\w{{1,3}}) | \#define ) \ {_NAME} \ ++ (?!=)""",
        # --name value, also as two items of a list
        rf"""(?<![\w-]) --{_NAME} (?: ["'],\s{{0,40}} | \ (?!-) )""",
        # A Kubernetes variable, and a setting of .NET's
        rf"""\b(?:name|key) "?[:=]\ ?["']? {_NAME} ["']?,? [\s+-]{{1,60}} "?value"?[:=]\ ?""",
        # define('NAME', 'value'), and a default as in getenv("NAME", "value")
        rf"""\(\ ?["'] (?=[A-Z]++_) {_NAME} ["'], \ {{0,20}} (?=["'])""",
        # <name>value</name>
        rf"< {_NAME} (?:\ [^<>\n]{{0,80}}+)? >",
    )
)
# A bare value ends before the next pair of a query or a connection string.
VALUE = re.compile(
    r""" "\ *+(?P<double> (?:[^"\\\n]|\\.){1,8000}+ )" | '\ *+(?P<single> [^'\n]{1,8000}+ )'
       | (?P<bare> (?i:bearer\ |basic\ |token\ )?
                   (?: [^\s"'`,;&\\<>] | [,;&] (?![\w.-]{0,80}+=|\s|$) )++ )""",
    re.X,
)
TABLE_HEADER = re.compile(r'^[\w "-]{1,40}(?P<separator>[,;\t])[\w ",;\t-]++(?=\r?\n)', re.M)
LONE_TOKEN = re.compile(r"""\s*+["']?(?P<value>[\w+-]{24,200}+={0,2})(?=["'\s]|$)""")

PASSWORD_NAME = re.compile(r"(?:pass(?:word|wd|phrase)|(?:^|[_.-])(?:pass|pwd))\d?$", re.I)
SECRET_NAME = re.compile(
    rf"""{PASSWORD_NAME.pattern}
      | (?: secret | token | credentials? | authorization | (?:^|_)cookie | key[_-]?(?:data|base)
          | (?:api|access|secret|private|auth|account|master|signing|encryption|licen[sc]e
              |subscription|admin|app|service|role|preshared) [_.-]? keys?
          | (?-i:_KEYS?|_PAT|_AUTH|_SALT) | ^psk | ^_?auth | ^key ) (?:[_-]?\d)? $""",
    re.X | re.I,
)

# These name much else: a column, a cache's entry, a tokenizer's word, a package or a form's label.
VAGUE_NAME = re.compile(
    r"""(?i: key | auth | credentials | (?:tik|jsonweb)token
           | (?:.*_)? (?:sort|cache|storage|partition|primary|foreign|routing|object)_key
           | (?:[be]os|pad|unk|sep|cls|mask|design)_?token
           | (?:.*[_.])? (?:forgot|reset|confirm|change|show|hide|enter|invalid)_?password )""",
    re.X,
)

# Kubernetes's way to say where a credential is kept.
POINTER_NAME = re.compile("existing|(?:from|pull|tls|keys)_?secret", re.I)

# What stands where a credential would: a reference to one, a path, a type, or words to replace.
PLACEHOLDER = re.compile(
    r"""\$\{ | \$\( | \{\{ | \{% | \#\{ | %\( | \.\.\. | \*\*\* | xxxx | [<{][\w .:|-]*[>}]
      | ^\$+[a-z_]+\d?(?:$|/) | [/.]\$[A-Z]{3} | ^%\w+%$ | ^\$env: | ^[!*&@][a-z_/.-]+$
      | ^[~.]{0,2}/(?-i:[a-z_.-]+)/[\w./-]+$ | ^\w+://
      | ^0x(?:[\da-f]{1,16}|[\da-f]{40})$ | ^workspace:
      | ^(?:your|insert|enter|replace|paste)[_ -] | [_ -]here$ | ^change[_ -]?(?:me|this|it)
      | ^(?:true|false|null|none|nil|undefined|string|required|optional|inherit|todo)\W*$
      | ^(?:pass(?:word)?|secret|token|(?:api)?key|example|placeholder|redacted)\W*$
      | ^(?-i:[A-Z_]+_(?:KEY|TOKEN|SECRET|PASSWORD))$ | ^[\^~<>=v]*\d+\.\d+[\w.+-]{0,12}$ | ^[\W_]*$
    """,
    re.X | re.I,
)
# An unquoted value that is code: a call, an index or an attribute.
REFERENCE = re.compile(
    r"[\w.:]*[(\[{].*|(?:[A-Za-z_]+(?:\??\.[A-Za-z_]+)+|\w+(?:\.[a-z_][a-z\d_]*){2,})\W*"
)
# In code, a name such as `password` is also given a field's name or a label.
NAMES_A_PASSWORD = re.compile("pass|pwd|secret|test", re.I)
EXAMPLE = re.compile("example|dummy|xxxxx|0000000", re.I)
