"""A report's Methods section. It must come last, since it describes all that has been run."""

from collections.abc import Iterator

from oddsmith.analysis.labels import in_prose
from oddsmith.api.provenance import analyses_so_far
from oddsmith.api.report.call import call_text
from oddsmith.api.report.context import ReportContext
from oddsmith.present.report.analysis import Analysis
from oddsmith.present.report.document import Code, References, ReportPart
from oddsmith.present.report.methods import write_methods


def methods_section(context: ReportContext) -> Iterator[ReportPart]:
    record = context.model._record
    analyses = [Analysis("fit", record), *analyses_so_far()]
    paragraph, references = write_methods(analyses, in_prose(context.labels or {}))
    yield paragraph
    if references:
        yield References(references)
    yield "This call fits the model:"
    yield Code(f"import oddsmith as om\n\nmodel = {call_text(record.spec)}")
