# The version of what each stage writes. Stages depend on these numbers, not on the library's files,
# so a new release of shardsmith rebuilds only the outputs whose bytes it changes.
face: 1
cifar: 1
imagenet: 2
imagefolder: 4
segmentation: 4
split: 7
sweep: 7
work: 3  # the files that pass between stages, in data/work
sample: 2
validation: 3
report: 3
