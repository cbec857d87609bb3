"""Small inputs that claim a great deal."""

import json
import zipfile

from tests.files import two_drugs

HUGE, BILLION, TRILLION = "1e999999999", 10**9, 10**12
TABLE = "state,action,next_state,probability,reward\na,go,a,1,0.5\n"
ENTITIES = (
    '<!DOCTYPE x [<!ENTITY a0 "laugh">'
    + "".join(f'<!ENTITY a{level + 1} "{f"&a{level};" * 10}">' for level in range(10))
    + "]>"
)


def nested(depth, opening="[", closing="]"):
    return opening * depth + "1" + closing * depth


def fields(value, path=()):
    """The path of each value in a JSON document, taking only the first entry of a list."""
    yield path, value
    if isinstance(value, dict | list):
        for key in value if isinstance(value, dict) else range(len(value))[:1]:
            yield from fields(value[key], (*path, key))


def with_text(document, path, text):
    """The document as JSON, with this text as it stands in place of one value."""
    root = owner = [json.loads(json.dumps(document))]
    *way, last = 0, *path
    for key in way:
        owner = owner[key]
    owner[last] = "@"
    return json.dumps(root[0]).replace('"@"', str(text))


def names(count):
    return list(map(str, range(count)))


def uniform(count):
    return dict.fromkeys(names(count), f"1/{count}")


def wildcard_model(states, actions, contexts=1, successors=1, **changes):
    parts = {
        "states": names(states),
        "actions": names(actions),
        "contexts": uniform(contexts),
        "initial": [{"states": uniform(states)}],
        "transitions": [{"next": uniform(successors)}],
        "rewards": [],
    }
    return two_drugs(**parts | changes)


def pomdp(states=2, actions=1, observations=1, body="T: * identity\nO: * uniform\n"):
    sizes = f"states: {states}\nactions: {actions}\nobservations: {observations}"
    return f"discount: 0.5\n{sizes}\n{body}"


def pomdpx(sizes, moves="identity", actions=1):
    """With seen variables of these sizes, which each move by themselves."""

    def factor(name, parent, instance, table):
        entry = f"<Entry><Instance>{instance}</Instance><ProbTable>{table}</ProbTable></Entry>"
        head = f"<Var>{name}</Var><Parent>{parent}</Parent>"
        return f"<CondProb>{head}<Parameter>{entry}</Parameter></CondProb>\n"

    variables = "".join(
        f'<StateVar vnamePrev="x{at}" vnameCurr="y{at}" fullyObs="true">'
        f"<NumValues>{size}</NumValues></StateVar>\n"
        for at, size in enumerate(sizes)
    )
    starts = "".join(factor(f"x{at}", "null", "s0", 1) for at in range(len(sizes)))
    steps = "".join(factor(f"y{at}", f"x{at}", "- -", moves) for at in range(len(sizes)))
    return (
        f"<pomdpx><Discount>0.5</Discount><Variable>\n{variables}"
        f'<ActionVar vname="a"><NumValues>{actions}</NumValues></ActionVar></Variable>'
        f"<InitialStateBelief>{starts}</InitialStateBelief>"
        f"<StateTransitionFunction>{steps}</StateTransitionFunction><RewardFunction/></pomdpx>"
    )


def workbook(path, rows="", before="", text=TABLE):
    """An .xlsx file of a table, with more XML after its rows and before its sheet."""
    import openpyxl

    book = openpyxl.Workbook()
    for line in text.splitlines():
        book.active.append(line.split(","))
    book.save(path)
    with zipfile.ZipFile(path) as archive:
        parts = {name: archive.read(name).decode() for name in archive.namelist()}
    sheet = "xl/worksheets/sheet1.xml"
    parts[sheet] = before + parts[sheet].replace("</sheetData>", f"{rows}</sheetData>")
    return zipped(path, parts)


def zipped(path, parts):
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, text in parts.items():
            archive.writestr(name, text)
    return path
