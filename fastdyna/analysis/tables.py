"""A summary as tables for the terminal, each of which fits in 80 columns."""

from rich import box
from rich.console import Group
from rich.table import Column, Table
from rich.text import Text

from fastdyna.analysis.statistics import STATISTICS
from fastdyna.analysis.summary import Summary

_VERDICT_STYLES = {"holds": "green", "reversed": "red", "contradicted": "red"}


def tables(summary: Summary) -> Group:
    """The scores and, in the thesis's setting, its published figures and claims."""
    parts: list[Table | Text] = [_scores(summary)]
    if summary["published"]:
        parts += [Text(), _published(summary)]
    if summary["claims"]:
        parts += [Text(), _claims(summary)]
    return Group(*parts)


def _table(title: str, first: str, *others: str) -> Table:
    """Only the first column gives way, so a long label folds and no number is cut."""
    return Table(
        Column(first, overflow="fold"),
        *(Column(header, justify="right", no_wrap=True) for header in others),
        title=title,
        title_justify="left",
        title_style="bold",
        box=box.SIMPLE_HEAD,
        show_edge=False,
        pad_edge=False,
        collapse_padding=True,
    )


def _estimate(estimate: dict[str, float], separator: str) -> Text:
    span = "{low:#.4g}-{high:#.4g}".format(**estimate)
    return Text.assemble(f"{estimate['value']:#.4g}", separator, (span, "dim"))


def _scores(summary: Summary) -> Table:
    config = summary["config"]
    title = (
        f"Mean squared return error, last {config['eval_episodes']:,} of "
        f"{config['episodes']:,} episodes, with 95% intervals"
    )
    table = _table(title, "Agent", *STATISTICS.values(), "Failed")
    for label, agent in summary["agents"].items():
        failed = f"{agent['diverged']}/{len(agent['per_run'])}"
        table.add_row(
            Text(label),
            *(_estimate(agent["msre"][statistic], "\n") for statistic in STATISTICS),
            Text(failed, style="bold red" if agent["diverged"] else ""),
        )
    return table


def _published(summary: Summary) -> Table:
    table = _table("Published figures", "Agent", "", "Thesis", "Here")
    for figure in summary["published"]:
        label, statistic = figure["agent"], figure["statistic"]
        here = summary["agents"][label]["msre"][statistic]
        table.add_row(
            Text(label), STATISTICS[statistic], _estimate(figure, "  "), _estimate(here, "  ")
        )
    return table


def _claims(summary: Summary) -> Table:
    table = _table("Published claims", "Claim", "Difference in MSRE", "Verdict")
    for claim in summary["claims"]:
        heading = Text(f"{claim['number']}. {claim['statement']}", style="bold")
        table.add_row(heading, "", _verdict(claim["verdict"], "bold"))
        for part in claim["comparisons"]:
            gap = part["difference"]
            table.add_row(
                Text("{first} {relation} {second}".format(**part)),
                Text.assemble(
                    f"{gap['value']:+.5f}\n", ("{low:+.5f} to {high:+.5f}".format(**gap), "dim")
                ),
                _verdict(part["verdict"]),
            )
        table.add_section()
    return table


def _verdict(verdict: str, emphasis: str = "") -> Text:
    return Text(verdict, style=f"{emphasis} {_VERDICT_STYLES.get(verdict, 'yellow')}")
