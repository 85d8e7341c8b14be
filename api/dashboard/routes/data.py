"""What the database was given: workloads, imported files and users' kernels."""

from fastapi import Request, Response

from api.dashboard.pages import Paging, page_router, render
from api.http.context import AppContext
from db import imports, withdrawals, workloads
from search_spaces.kernels.user import UserKernel
from search_spaces.registry import added_kernels

router = page_router()
_PAGE_IMPORTS = 50


@router.get("/data")
def data(request: Request, context: AppContext) -> Response:
    with context.db.read() as connection:
        stored, imported = workloads.listed(connection), imports.listed(connection)[::-1]
        withdrawn = [
            f"{row.kind} {row.value}" for row in withdrawals.standing(connection) if row.kind != "import"
        ]
    paging = Paging.parse(request.query_params, _PAGE_IMPORTS, len(imported))
    return render(
        request,
        "data.html",
        workloads=stored,
        imports=imported[paging.start : paging.stop],
        paging=paging,
        withdrawn=list(dict.fromkeys(withdrawn)),
        kernels=[kernel for kernel in added_kernels() if isinstance(kernel, UserKernel)],
    )
