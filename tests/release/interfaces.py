"""Describes the installed Tilewright's interfaces, and says where one falls short of an earlier one.

Both the recorder and the tests use it, so it reaches Tilewright by released names alone.
"""

import ast
import contextlib
import inspect
import io
import pkgutil
import re
import textwrap

from tilewright.cli import main

GENERATIONS = ("g1", "g2", "g2f", "g3")
_SPECIAL_METHODS = {"__call__", "__enter__", "__exit__", "__getitem__", "__iter__", "__len__"}


def command(*arguments):
    """The exit status, stdout and stderr of the command `tilewright`, run within this process."""
    out, err = io.StringIO(), io.StringIO()
    with contextlib.redirect_stdout(out), contextlib.redirect_stderr(err):
        status = main(arguments)
    return status, out.getvalue(), err.getvalue()


def lost(released, now):
    """The facts that no longer hold."""
    return sorted(set(released) - set(now))


# Python


def resolve(path):
    """The object at a dotted path. `f()` stands for the class that `f` returns."""
    found = pkgutil.resolve_name(path.removesuffix("()"))
    return inspect.signature(found, eval_str=False).return_annotation if path.endswith("()") else found


def is_ours(thing):
    return str(getattr(thing, "__module__", "")).startswith("tilewright")


def describe(thing):
    """A module, a value, a function with its parameters, or a class with its parameters and members."""
    if inspect.ismodule(thing):
        return {"kind": "module"}
    if inspect.isroutine(thing):
        return {"kind": "function", "parameters": _parameters(thing)}
    if not (inspect.isclass(thing) and is_ours(thing)):
        return {"kind": "value"}
    names = {name for base in thing.__mro__ if is_ours(base) for name in _declared(base)}
    members = {}
    for name in sorted(name for name in names if not name.startswith("_") or name in _SPECIAL_METHODS):
        member = getattr(thing, name, None)
        is_method = inspect.isfunction(member) or inspect.ismethod(member)
        members[name] = _parameters(member) if is_method else None
    described = {"kind": "class", "members": members}
    if issubclass(thing, BaseException):
        described["caught_as"] = [base.__name__ for base in thing.__mro__[1:-1]]
    with contextlib.suppress(ValueError):  # A built-in constructor has no signature.
        described["parameters"] = _parameters(thing)
    return described


def _declared(cls):
    yield from vars(cls)
    yield from inspect.get_annotations(cls)
    with contextlib.suppress(OSError, TypeError):  # A generated constructor has no source.
        for node in ast.walk(ast.parse(textwrap.dedent(inspect.getsource(vars(cls).get("__init__"))))):
            if isinstance(node, ast.Attribute) and ast.unparse(node.value) == "self":
                yield node.attr


def _parameters(function):
    """Such as `a, b=1, *, c=...`, where `...` is a default that is no literal."""
    parameters = []
    for each in inspect.signature(function).parameters.values():
        is_plain = each.default is each.empty or type(each.default) in (bool, int, float, str, type(None))
        default = each.default if is_plain or each.default == () else ...
        parameters.append(each.replace(annotation=each.empty, default=default))
    return str(inspect.Signature(parameters))[1:-1].replace("=Ellipsis", "=...")


def python_breaks(released, now):
    if released["kind"] != now["kind"] and released["kind"] != "value":
        return [f"was a {released['kind']}, is a {now['kind']}"]
    breaks = [f"is no {base}" for base in lost(released.get("caught_as", ()), now.get("caught_as", ()))]
    if "parameters" in released:
        breaks += call_breaks(released["parameters"], now.get("parameters", ""))
    for name, parameters in released.get("members", {}).items():
        if name not in now["members"]:
            breaks.append(f"lost the member {name}")
        elif (parameters is None) != (now["members"][name] is None):
            breaks.append(f"{name} changed between attribute and method")
        elif parameters is not None:
            breaks += [f"{name}: {each}" for each in call_breaks(parameters, now["members"][name])]
    return breaks


def call_breaks(released, now):
    """Why a call that fits the parameters `released` might fail with `now`, or mean something else."""
    before, after = (inspect.signature(eval(f"lambda {text}: 0")).parameters for text in (released, now))
    breaks = []
    for place, (name, old) in enumerate(before.items()):
        new = after.get(name)
        if old.kind in (old.VAR_POSITIONAL, old.VAR_KEYWORD):
            if all(each.kind != old.kind for each in after.values()):
                breaks.append(f"lost {old}")
        elif new is None:
            breaks.append(f"lost the parameter {name}")
        elif new.kind not in (old.kind, new.POSITIONAL_OR_KEYWORD):
            breaks.append(f"{name} became {new.kind.description}")
        elif old.kind != old.KEYWORD_ONLY and list(after).index(name) != place:
            breaks.append(f"{name} moved")
        elif old.default is not old.empty and new.default != old.default:
            breaks.append(f"{old} became {new}")
    for name, new in after.items():
        is_optional = new.default is not new.empty or new.kind in (new.VAR_POSITIONAL, new.VAR_KEYWORD)
        if name not in before and not is_optional:
            breaks.append(f"requires the new parameter {name}")
    return breaks


# The command line


def help_facts(*words):
    """What `--help` says of a command and of those beneath it: by command, its facts and what it requires."""
    status, text, errors = command(*words, "--help")
    assert status == 0, errors
    sections = dict(re.findall(r"^(\w+):\n((?:  .*\n)+)", text, re.MULTILINE))
    facts, required = [], []
    for title in ("Arguments", "Options"):
        for place, entry in enumerate(re.split(r"\n  (?=\S)", "\n" + sections.get(title, ""))[1:]):
            head, entry = re.split(r"  |\n", entry)[0], " ".join(entry.split())
            names = re.findall(r"(?:^|, )(--?[\w-]+)", head) or [f"argument {place + 1}"]
            takes_value = title == "Arguments" or not head.split()[-1].startswith("-")
            facts += [f"{name} {'VALUE' if takes_value else 'alone'}" for name in names]
            facts += [f"{names[-1]} defaults to {d}" for d in re.findall(r"\[default: ([^;\]]+)", entry)]
            if re.search(r"required\]", entry):
                required.append(names[-1])
    found = {" ".join(["tilewright", *words]): {"facts": facts, "required": required}}
    for name in re.findall(r"^  (\S+)", sections.get("Commands", ""), re.MULTILINE):
        found |= help_facts(*words, name)
    return found


def json_keys(value, path=""):
    """Every key with its type, as in `.layers[].name: str`. A null stands for any type."""
    keys = {path}
    if isinstance(value, dict):
        keys = keys.union(*(json_keys(item, f"{path}.{key}") for key, item in value.items()))
    elif isinstance(value, list):
        keys = keys.union(*(json_keys(item, f"{path}[]") for item in value))
    if value is not None:
        keys.add(f"{path}: {'number' if type(value) in (int, float) else type(value).__name__}")
    return keys


def fewest_keys(value):
    """`json_keys` without those that follow from others."""
    keys = json_keys(value)
    implied = {key.rpartition(": ")[0] for key in keys} | {key for key in keys if key.endswith(": dict")}
    return sorted(keys - implied | {key for key in keys if _is_empty_object(key, keys)})


def _is_empty_object(key, keys):
    inside = key.removesuffix(": dict") + "."
    return key.endswith(": dict") and not any(other.startswith(inside) for other in keys)


# What `generate` writes


def generated_facts(folder):
    texts = {path.name: path.read_text() for path in folder.iterdir() if path.is_file()}
    return [
        *(f"file {name}" for name in sorted(texts)),
        *port_facts(texts["tilewright_top.v"]),
        *c_facts(texts["tilewright.h"] + texts["tilewright_driver.h"]),
    ]


def port_facts(verilog):
    top = re.search(r"^module tilewright_top\b.*?^endmodule", verilog, re.MULTILINE | re.DOTALL)[0]
    top = re.sub(r"\bfunction\b.*?\bendfunction\b", "", top, flags=re.DOTALL)
    ports = re.findall(r"^\s*((?:input|output|inout)\b[^;]*);", top, re.MULTILINE)
    return sorted(" ".join(port.split()) for port in ports)


def c_facts(header):
    """Macros with their values, enum codes, the public members of structs in order, and prototypes."""
    text = re.sub(r"/\* Private\b.*?(?=\})", "", header, flags=re.DOTALL)
    text = re.sub(r"/\*.*?\*/", "", text, flags=re.DOTALL).replace("\\\n", "")
    facts = re.findall(r"^#define TW_.*", text, re.MULTILINE)
    text = re.sub(r"^#.*", "", text, flags=re.MULTILINE)
    for body, name in re.findall(r"typedef enum \{(.*?)\} (\w+);", text, re.DOTALL):
        code = -1
        for member, given in re.findall(r"(\w+)(?: = (\w+))?", body):
            code = int(given, 0) if given else code + 1
            facts.append(f"enum {name}: {member} = {code}")
    for body, name in re.findall(r"typedef struct \{(.*?)\} (\w+);", text, re.DOTALL):
        members = [member for line in body.split(";")[:-1] for member in _declarators(line.strip())]
        facts += [f"struct {name}, member {place}: {member}" for place, member in enumerate(members)]
    facts += map(_unnamed, re.findall(r"^\w[\w *]*\btw_\w+\([^;]*\)(?=;)", text, re.MULTILINE))
    return [" ".join(fact.split()) for fact in facts]


def _declarators(declaration):
    if "(" in declaration:
        return [_unnamed(declaration)]
    first, *more = declaration.split(",")
    return [first, *(f"{first.rpartition(' ')[0]} {name}" for name in more)]


def _unnamed(prototype):
    """The names of parameters mean nothing to a caller."""
    head, _, parameters = prototype.rpartition("(")
    return head + "(" + re.sub(r"(?<=[\w*]) ?(?<=[ *])\w+(?=[,)])", "", parameters)
