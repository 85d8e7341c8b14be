"""Which of a workload's matmuls are slow, why, and what to change. It needs no NPU and stores nothing.

`building` reads a workload while `observations` watches its tasks. For each problem, `diagnosis` joins the
`causes` with the `changes` that the model prices in `estimates`. `summary`, `records` and `page` show it.
"""

from tuner.report.building import Source, build_report
from tuner.report.page import page_body, standalone_page, stylesheet
from tuner.report.records import problem_records, summary_record
from tuner.report.results import Diagnosis, Estimate, Finding, Remedy, Report

__all__ = [
    "Diagnosis",
    "Estimate",
    "Finding",
    "Remedy",
    "Report",
    "Source",
    "build_report",
    "page_body",
    "problem_records",
    "standalone_page",
    "stylesheet",
    "summary_record",
]
