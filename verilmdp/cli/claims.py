"""`verilmdp claims`."""

import typer

import verilmdp
from verilmdp.cli import options
from verilmdp.cli.output import print_json, say


def claims(
    time_limit: options.HardTimeLimit = None, seed: options.Seed = 0, as_json: options.Json = False
) -> None:
    """Test the two papers' finite statements on small instances.

    Where the text that we read fails, the row has a correction. Exits 1 on any other outcome.
    """
    by_paper = verilmdp.check_claims()
    rows = [(paper, row) for paper, each in by_paper.items() for row in each]
    is_as_expected = all(row.is_as_expected for _, row in rows)
    if as_json:
        listed = [{"paper": paper, **row._asdict()} for paper, row in rows]
        print_json({"claims": listed, "as_expected": is_as_expected, "assurance": "solver"})
    else:
        for paper, group in by_paper.items():
            say(f"The {paper} paper\n")
            table = [("statement", "instance", "claimed", "found", "verdict")]
            for row in group:
                verdict = "holds" if row.holds else f"FAILS; {row.correction or 'unexpectedly'}"
                table.append((row.statement, row.instance, row.claimed, row.found, verdict))
            widths = [max(map(len, column)) for column in zip(*table, strict=True)]
            for cells in table:
                say("  ".join(map(str.ljust, cells, widths, strict=False)).rstrip())
            say()
        say(f"{sum(row.holds for _, row in rows)} of {len(rows)} hold.")
    if not is_as_expected:
        raise typer.Exit(1)
