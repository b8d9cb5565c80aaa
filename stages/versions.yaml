# The version of what each stage writes. Stages depend on these numbers, not on the library's files,
# so a new release of shardsmith rebuilds only the outputs whose bytes it changes.
face: 2
cifar: 1
imagenet: 2
imagefolder: 5
segmentation: 5
split: 8
sweep: 8
work: 3  # the files that pass between stages, in data/work
sample: 2
validation: 3
report: 4
