"""The suites of workloads, by name."""

from benchmarks import (
    annotations,
    detection,
    fusion,
    growth,
    mask_head,
    matching,
    models,
    movement,
    objects,
    overhead,
    regions,
    resizing,
    sampling,
    sweep,
)

SUITES = {
    "movement": movement.workloads,
    "head": mask_head.workloads,
    "regions": regions.workloads,
    "detection": detection.workloads,
    "sampling": sampling.workloads,
    "transformer": sampling.transformer_step,
    "resizing": resizing.workloads,
    "pyramid": resizing.pyramid_step,
    "objects": objects.workloads,
    "patterns": objects.pattern_workloads,
    "annotations": annotations.workloads,
    "matching": matching.workloads,
    "coco": detection.coco_workloads,
    "models": models.workloads,
    "coverage": mask_head.coverage_workloads,
    "growth": growth.workloads,
    "extremes": growth.extreme_workloads,
    "targets": growth.mask_target_workloads,
    "fusion": fusion.workloads,
    "layouts": sweep.layout_workloads,
    "sizes": sweep.size_workloads,
    "overhead": overhead.workloads,
}

# A whole run leaves these out.
ON_REQUEST = {"large": movement.large_workloads}
