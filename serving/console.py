"""The console's routes. They only read."""

from collections.abc import Callable, Mapping, Sequence

from fastapi import APIRouter, HTTPException
from fastapi.responses import HTMLResponse

from afterclick.deployment.status import read_status
from afterclick.deployment.store import Deployments
from afterclick.errors import AfterclickError, InputError
from afterclick.experiments.recent import RecentReports
from afterclick.reports.console import Preview, PreviewItem, render_overview, render_study

# From a user, a trigger and candidates to each live version's top items. It must log nothing.
RankWithEach = Callable[[str, str | None, list[str] | None], Mapping[str, Sequence[PreviewItem]]]


def console_router(
    deployments: Deployments, reports: RecentReports, rank_with_each: RankWithEach
) -> APIRouter:
    router = APIRouter(include_in_schema=False, default_response_class=HTMLResponse)

    @router.get("/")
    def overview(user: str = "", trigger: str = "", candidates: str = "") -> str:
        preview = Preview(user, trigger, candidates)
        if user:
            item_ids = [item_id for part in candidates.split(",") if (item_id := part.strip())]
            try:
                preview.rankings = rank_with_each(user, trigger or None, item_ids or None)
            except AfterclickError as error:
                preview.error = str(error)
        state = deployments.state()
        # The latest experiment stays in view after it ends.
        names = [*list(state.experiments)[-1:], *(holdout.name for holdout in state.running_holdouts)]
        return render_overview(read_status(deployments), [reports.get(name) for name in names], preview)

    @router.get("/study")
    def study(name: str = "") -> str:
        try:
            return render_study(reports.get(name))
        except InputError as error:
            raise HTTPException(404, str(error)) from None

    return router
