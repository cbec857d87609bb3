"""Do the runs that a folder does not hold yet, keep each as it ends, and write the table."""

from collections import defaultdict, deque
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import FIRST_COMPLETED, Future, wait
from dataclasses import replace
from pathlib import Path
from time import perf_counter
from typing import Any

from verilmdp.experiments import plots
from verilmdp.experiments.pools import Pool, pool_for
from verilmdp.experiments.results import Sweep, SweepProgress
from verilmdp.experiments.runs import ANSWERS, FAILURES, PENDING, Outcome, SweepRun
from verilmdp.experiments.spec import Spec, read_spec
from verilmdp.experiments.store import PLOTS, Store, opened
from verilmdp.experiments.vocabulary import Settings
from verilmdp.io.files import FilePath
from verilmdp.model.errors import InputError
from verilmdp.runtime.seeds import Seed, as_seed
from verilmdp.runtime.supervisor import Supervisor

POLL_SECONDS = 0.2
TABLE_SECONDS = 5.0
TABLE_SHARE = 0.02
"""Of a run's time, the most that rewriting the table may take."""


def sweep(
    spec: FilePath | Mapping[str, Any],
    out: FilePath,
    *,
    workers: int | None = None,
    scheduler: str | None = None,
    retry: bool = False,
    seed: Seed = 0,
    time_limit: float | None = None,
    progress: Callable[[SweepProgress], object] | None = None,
) -> Sweep:
    """Run a grid of instances, methods and seeds, or resume it. docs/sweeps.md has the format.

    A time limit or Ctrl-C ends the runs under way, whose rows stay `pending` until the next call.

    Args:
        spec: a TOML file, or the same as a mapping.
        out: the folder for the runs, the table and the plots.
        workers: how many local processes; by default one for each core.
        scheduler: the address of a Dask scheduler, whose workers then do the runs.
        retry: repeat the runs that failed or timed out.
        seed: the only seed, if the spec has none.
        time_limit: seconds for the whole sweep, apart from drawing the plots.
        progress: called after each run.
    """
    seed = as_seed(seed)
    supervisor = Supervisor(time_limit)
    starting = pool_for(workers, scheduler)
    grid = read_spec(spec, seed)
    with opened(Path(out), grid.sources) as store:
        run = _Run(grid, store, retry)
        run.write_table()
        with supervisor:
            if run.missing:
                try:
                    with starting as pool:
                        run.complete(pool, supervisor, progress)
                finally:
                    run.write_table()
            stopped_by = supervisor.stopped_by
        table = run.table()
        table = replace(table, stopped_by=None if table.is_complete else str(stopped_by))
        return _with_plots(table, grid, store)


class _Run:
    def __init__(self, grid: Spec, store: Store, retry: bool) -> None:
        self._grid, self._store, self._outcomes = grid, store, dict[str, Outcome]()
        # Runs that differ only in their names are done once.
        self._alike: dict[str, list[SweepRun]] = defaultdict(list)
        for run in grid.runs:
            self._alike[run.key].append(run)
        self.missing = deque[SweepRun]()
        for run, *_ in self._alike.values():
            stored = store.load(run)
            if stored is None or (retry and stored.status in FAILURES):
                self.missing.append(run)
            elif known := stored.under(grid.timeout):
                self._outcomes[run.key] = known
            else:
                self.missing.append(run)
        self._done = self._reused = sum(len(self._alike[key]) for key in self._outcomes)

    def complete(
        self, pool: Pool, supervisor: Supervisor, progress: Callable[[SweepProgress], object] | None
    ) -> None:
        for run, outcome in self._as_they_end(pool, supervisor):
            # A crash says more about the machine than about the run, so the next call tries again.
            if outcome.status != "crashed":
                self._store.save(run, outcome)
            self._outcomes[run.key] = outcome
            for alike in self._alike[run.key]:
                self._done += 1
                if progress is not None:
                    progress(SweepProgress(self._done, len(self._grid.runs), self._row(alike)))

    def _as_they_end(
        self, pool: Pool, supervisor: Supervisor
    ) -> Iterator[tuple[SweepRun, Outcome]]:
        running: dict[Future[Outcome], SweepRun] = {}
        while (self.missing or running) and not supervisor.has_stopped():
            # Enough that no worker waits for us, and few enough that their files fit in memory.
            room = 2 * max(pool.slots(), 1)
            while self.missing and len(running) < room:
                run = self.missing.popleft()
                try:
                    running[pool.submit(run.task(self._grid.timeout))] = run
                except InputError as error:
                    yield run, Outcome.without_answer("crashed", str(error))
            for future in wait(running, POLL_SECONDS, FIRST_COMPLETED).done:
                if future.cancelled():
                    self.missing.appendleft(running.pop(future))
                else:
                    yield running.pop(future), _outcome(future)
            if self._done > self._written and perf_counter() >= self._next_write:
                self.write_table()
        for future, run in running.items():
            if future.done() and not future.cancelled():
                yield run, _outcome(future)

    def _row(self, run: SweepRun) -> Settings:
        outcome = self._outcomes.get(run.key)
        known = run.factors | (outcome.answer if outcome else {"status": PENDING})
        return {name: known.get(name) for name in (*self._grid.factors, *ANSWERS)} | {
            "cell": run.key
        }

    def table(self) -> Sweep:
        rows = list(map(self._row, self._grid.runs))
        return Sweep(list(rows[0]), rows, [], self._reused)

    def write_table(self) -> None:
        began = perf_counter()
        self._store.write_table(self.table())
        self._written = self._done
        self._next_write = began + max(TABLE_SECONDS, (perf_counter() - began) / TABLE_SHARE)


def _outcome(future: Future[Outcome]) -> Outcome:
    """An error here is the pool's, such as Dask giving up on a run whose workers keep dying."""
    if (error := future.exception()) is None:
        return future.result()
    return Outcome.without_answer("crashed", f"{type(error).__name__}: {error}")


def _with_plots(table: Sweep, grid: Spec, store: Store) -> Sweep:
    wanted = {
        store.folder / PLOTS / f"{plot.y}-by-{plot.x}.svg": plot
        for plot in (plots.usual_plots(table) if grid.plots is None else grid.plots)
        if plots.has_points(table, plot)
    }
    if wanted:
        # Listed before they are drawn, so that the next run can remove them even after a kill.
        store.write_table(table := replace(table, plots=list(wanted)))
        store.make_folder(PLOTS)
    for path, plot in wanted.items():
        plots.write_plot(table, plot, path)
    return table
