"""From labels to masks."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path

from hetufinder.core.errors import InputError, require_extra
from hetufinder.core.fields import from_options, option, options_of
from hetufinder.core.parsers import boolean, integer, number, text
from hetufinder.read.settings import MISSING_BEAM, Ellipse
from hetufinder.shell.tasks import TaskValues, task


@dataclass(frozen=True)
class AnnotateOptions:
    labels: str = option(
        "",
        text,
        "A table that gives each source's file, its label, and a box or a position. See "
        "docs/training.md.",
    )
    outdir: str = option("hetu_annotated", text, "The folder for the annotated set.")
    split: str | None = option(
        None,
        text,
        "Use only the rows that have this value in the column split. 'all' uses every row.",
    )
    threshold: float = option(
        4.0, number(above=0), "A mask consists of the pixels above this level.", "sigma"
    )
    minpix: int = option(
        5,
        integer(1),
        "The smallest area of a segment, in an image with three pixels per beam.",
        "px",
    )
    beam: Ellipse | None = option(*MISSING_BEAM)
    weight: float = option(
        1.0,
        number(above=0),
        "How often training draws these sources, relative to those of other sets.",
    )
    clobber: bool = option(
        False, boolean, "Replace existing Labelme files, and lose any corrections in them."
    )


@task(options_of(AnnotateOptions))
def annotate(values: TaskValues) -> Path:
    """Turn labelled boxes or positions into masks, as Labelme and COCO files.

    Existing Labelme files are kept. After you correct some of them, run the task again to renew the
    COCO file.
    """
    with require_extra("annotate needs more packages", "train"):
        from hetufinder.training.annotation import annotated
    from hetufinder.core.files import base_name
    from hetufinder.output.text import unique_names
    from hetufinder.training.datasets import write_coco, write_example
    from hetufinder.training.labels import read_labels

    options = from_options(AnnotateOptions, values)
    if not options.labels:
        raise InputError("No table is named. Give labels=.")
    folder = Path(options.outdir).expanduser()
    labels = read_labels(Path(options.labels).expanduser(), options.split, options.weight)
    files = []
    kept = 0
    left_out = 0
    for path, name in unique_names(labels, base_name).items():
        labelme_file = folder / "images" / f"{name}.json"
        files.append(labelme_file)
        if path.resolve().parent == labelme_file.resolve().parent:
            raise InputError(f"{path} is where the set would go. Give another outdir.")
        if labelme_file.exists() and not options.clobber:
            kept += 1
            continue
        example = annotated(
            path,
            name,
            labels[path],
            threshold=options.threshold,
            least_px=options.minpix,
            beam=options.beam,
        )
        left_out += len(labels[path]) - sum(bool(one.label) for one in example.annotations)
        write_example(folder, example)
    write_coco(folder / "annotations.json", files)
    print(f"{len(files)} images in {folder}, {kept} kept as they were (see clobber)")
    print(f"{left_out} labels were left out: nothing there, or no wider than a point")
    return folder / "annotations.json"
