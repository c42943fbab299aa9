"""Where a text sets each name, and which of those settings is in force at a use."""

import bisect
import re
from dataclasses import dataclass, field

from labkit.layout.text.source import Source

_EVENT = re.compile(
    r"""
      (?P<open>[({]) | (?P<close>[)}]) | (?P<end>;) | (?P<header>\btemplate\s*<)
    | ^[ \t]*+\(?(?P<targets>[\w.]++(?:[ ]*,[ ]*[\w.]++){1,16}+)\)?[ ]*=(?!=)[ ]*\(?
    | \btypedef\s+(?P<type>[\w: ]{1,80})[ ](?P<alias>\w+)\s*(?=;)
    | (?<![\w.])(?P<name>[A-Za-z_][\w.]*+)\s*+(?:=(?!=)\s*+|(?P<update>(?:[-+*%|&^]|//?|<<|>>)=))
    | \bconst(?:expr)?[ ][\w: ]{1,40}?[ ](?P<braced>\w++)(?=\{)
    | \b(?:int|unsigned|long|bool|auto|typename|class|\w{1,8}_t)\s+(?P<bare>\w++)(?=\s*[,>){;])
    """,
    re.VERBOSE | re.MULTILINE,
)
_OWNER = re.compile(r"\b(struct|class|namespace|enum)\b\s*(\w*)[^{};()]*\Z")
_DECLARES = re.compile(r"(?:\b(?!else\b)\w+[ \t]+|,\s*)\Z")
_UNDER_A_CONDITION = re.compile(r"(?:\b(?:if|elif|for|while)\b[^\n;{}]*[:)]|\belse:?)[ \t]*\Z")
_TEMPLATE_NAME = re.compile(r"\b(?:struct|class|void)\s+(?:__\w+\([^)]*\)\s*)?(\w+)\s*[({:]")
_NEAREST = 64  # settings of one name that a look-up goes through


@dataclass
class _Scope:
    """A pair of brackets. `owner` is the struct or namespace that they belong to."""

    end: int
    owner: str = ""


@dataclass
class Definition:
    """One setting of a name. Its value begins at `start`, unless the text does not tell it."""

    start: int
    scope: _Scope
    has_value: bool = True
    is_declaration: bool = True
    is_template_default: bool = False
    is_one_of_several: bool = False  # as in `M, N = 128, 64`


@dataclass
class Definitions:
    """All the settings of one text, by name and in order."""

    source: Source
    _by_name: dict[str, list[Definition]] = field(default_factory=dict)

    def __post_init__(self) -> None:
        text = self.source.text
        scopes = [_Scope(len(text))]
        template: _Scope | None = None  # its parameters last to the end of the body that follows
        for event in _EVENT.finditer(text):
            if event["header"]:
                template = _Scope(len(text))
            elif event["open"] == "{" and template:
                template.owner = _owner(text, event.start())[1]
                scopes.append(template)
                template = None
            elif event["open"]:
                kind, owner = _owner(text, event.start()) if event["open"] == "{" else ("", "")
                is_transparent = kind in ("namespace", "enum")
                scopes.append(_Scope(len(text), owner))
                if is_transparent:
                    scopes[-1] = scopes[-2]
            elif event["close"]:
                if len(scopes) > 1 and (closed := scopes.pop()) is not scopes[-1]:
                    closed.end = event.start()
            elif event["end"]:
                if template:
                    template.end, template = event.start(), None
            else:
                self._record(event, scopes, template)

    def in_force(self, name: str, position: int, unfinished: set[int]) -> Definition | None:
        """The setting that gives `name`, as written at `position`, its value; None if in doubt.

        `unfinished` are the starts of the values being worked out, which cannot refer to
        themselves.
        """
        *owners, last = name.split("::")
        settings = self._by_name.get(last, [])
        used_at = bisect.bisect_right(settings, position, key=lambda setting: setting.start)

        # Source defines a name before its use; g++ explains it afterwards, in "[with T = ...]".
        text = self.source.text
        line_end = text.find("\n", position) % (len(text) + 1)
        if text.find("[with ", position, line_end) >= 0:
            later = [each for each in settings[used_at : used_at + 1] if each.start < line_end]
            return next((each for each in later if each.start not in unfinished), None)

        nearest = settings[max(used_at - _NEAREST, 0) : used_at]
        earlier = [each for each in nearest if each.start not in unfinished]
        if owners:
            members = [each for each in earlier if each.scope.owner == owners[-1]] or earlier
            found = members[0] if len(members) == 1 else None
        else:
            found = self._visible(earlier, position)
        if found is None or not found.has_value or self._is_overridden(found):
            return None
        return found

    def _visible(self, earlier: list[Definition], position: int) -> Definition | None:
        for setting in reversed(earlier):
            if self.source.is_diagnostic:
                return setting
            if position <= setting.scope.end:
                in_a_branch = len(earlier) > 1 and self._block_has_ended(setting, position)
                return None if in_a_branch else setting
            if not setting.is_declaration:  # an assignment that may or may not have run
                return None
        return None

    def _block_has_ended(self, setting: Definition, position: int) -> bool:
        """Whether the Python block that holds `setting` ends before `position`."""
        text = self.source.text
        line = text[text.rfind("\n", 0, setting.start) + 1 : setting.start]
        indent = len(line) - len(line.lstrip())
        if self.source.is_c or not indent:
            return False
        outdented = re.compile(rf"\n[ \t]{{0,{indent - 1}}}\S")
        return outdented.search(text, setting.start, position + 1) is not None

    def _is_overridden(self, setting: Definition) -> bool:
        """Whether `setting` is a default of a template that the text gives arguments to."""
        text = self.source.text
        template = setting.is_template_default and _TEMPLATE_NAME.search(text, setting.start)
        return bool(template and re.search(rf"\b{template[1]}\s*<(?!<<|\s*>)", text))

    def _record(self, event: re.Match[str], scopes: list[_Scope], template: _Scope | None) -> None:
        text, scope = self.source.text, template or scopes[-1]
        if event["targets"]:
            self._record_several(event, scope)
        elif event["alias"]:
            self._add(event["alias"], Definition(event.start("type"), scope))
        elif event["braced"]:
            self._add(event["braced"], Definition(event.end() + 1, scope))
        elif event["bare"]:
            # A function's parameter outlives its parentheses.
            is_parameter = len(scopes) > 1 and text[event.end()] != ";"
            scope = template or scopes[-2 if is_parameter else -1]
            self._add(event["bare"], Definition(event.end(), scope, has_value=False))
        else:
            before = text[max(event.start() - 120, 0) : event.start()]
            is_certain = not event["update"] and not _UNDER_A_CONDITION.search(before)
            setting = Definition(event.end(), scope, has_value=is_certain)
            setting.is_declaration = not self.source.is_c or bool(_DECLARES.search(before[-40:]))
            setting.is_template_default = bool(template) and not before.endswith("using ")
            self._add(event["name"], setting)

    def _record_several(self, event: re.Match[str], scope: _Scope) -> None:
        names = [name.strip() for name in event["targets"].split(",")]
        values = re.compile(r"[\w ,]*(?=\)?[ ;]*$)", re.MULTILINE).match(event.string, event.end())
        starts = [
            event.end() + each.start() for each in re.finditer(r"\w+", values[0] if values else "")
        ]
        if len(starts) != len(names):
            starts = []
        for number, name in enumerate(names):
            start = starts[number] if starts else event.end()
            self._add(name, Definition(start, scope, bool(starts), is_one_of_several=True))

    def _add(self, name: str, setting: Definition) -> None:
        self._by_name.setdefault(name, []).append(setting)


def _owner(text: str, brace: int) -> tuple[str, str]:
    """The keyword and the name that open the braces at `brace`, such as ("struct", "Traits")."""
    opening = _OWNER.search(text[max(brace - 200, 0) : brace])
    return (opening[1], opening[2]) if opening else ("", "")
