# The stages that `make shards` runs, once for each variant of params.yaml.
#
# No stage names a raw path: DVC would hash it with md5, file by file. Each pipeline begins with a
# scan instead, which always runs, and which writes a fingerprint of the source and a parameter file
# for each later stage. Only the stages whose files changed run again.
#
# A stage's deps also cover the code that it imports; tests/stages/test_graph.py says what to add.
# Those that write shards list it closely, so that an edit elsewhere rewrites nothing. The quick ones
# name whole packages, because DVC rewrites dvc.lock after every stage and each dep slows that down.

vars:
  # No stage does linear algebra, and starting the threads for it takes time.
  - python: PATH=.venv/bin:$PATH OPENBLAS_NUM_THREADS=1 python

stages:
  sample:
    desc: Generate small sources in the real formats
    cmd: ${python} -m stages.sample
    deps:
      [stages/sample.py, stages/support, shardsmith/core, shardsmith/cli/console.py,
       shardsmith/build/fresh.py, shardsmith/formats/example.py, shardsmith/formats/recordio.py,
       shardsmith/formats/tfrecord.py, shardsmith/images, shardsmith/sample,
       requirements/pillow.txt]
    outs: [data/sample]

  # --- face ---------------------------------------------------------------------------------------

  scan_face:
    foreach: ${face}
    do:
      <<: &scan
        desc: Check the parameters and fingerprint the source
        always_changed: true
        deps: [data/sample, stages, shardsmith]
      cmd: ${python} -m stages.scan_face ${key}
      params: ["face.${key}"]
      outs: ["data/work/face/${key}/scan"]

  label_index:
    foreach: ${face}
    do:
      desc: List the identity of every picture
      cmd: ${python} -m stages.label_index ${key}
      deps:
        ["data/work/face/${key}/scan/fingerprint.json",
         "data/work/face/${key}/scan/label_index.json",
         stages, shardsmith]
      outs: ["data/work/face/${key}/index"]

  select_ids:
    foreach: ${face}
    do:
      desc: Choose the identities
      cmd: ${python} -m stages.select_ids ${key}
      deps:
        ["data/work/face/${key}/index",
         "data/work/face/${key}/scan/select_ids.json",
         stages, shardsmith]
      outs: ["data/work/face/${key}/identities.json"]

  client_split:
    foreach: ${face}
    do:
      desc: Write each client's RecordIO files
      cmd: ${python} -m stages.client_split ${key}
      deps:
        ["data/work/face/${key}/scan/fingerprint.json",
         "data/work/face/${key}/scan/client_split.json",
         "data/work/face/${key}/identities.json",
         stages/client_split.py, stages/support, shardsmith/core, shardsmith/cli/console.py,
         shardsmith/pipelines/table.py, shardsmith/build/engine, shardsmith/sources/files,
         shardsmith/formats/manifest.py, shardsmith/formats/provenance.py,
         shardsmith/formats/npy.py, shardsmith/formats/recordio.py, shardsmith/images/sniff.py,
         shardsmith/policy/identities.py, shardsmith/policy/shares.py,
         shardsmith/sources/recordio, shardsmith/build/sinks/recordio.py,
         shardsmith/pipelines/face.py]
      outs: ["data/shards/face/${key}"]

  validate_face:
    foreach: ${face}
    do:
      cmd: ${python} -m stages.validate face ${key}
      deps: ["data/shards/face/${key}", stages, shardsmith]
      outs: ["data/work/face/${key}/validation.json"]
      metrics: ["reports/face/${key}/metrics.json": &in_git {cache: false}]
      plots:
        - reports/face/${key}/clients.csv: &client_sizes
            {cache: false, template: bar_horizontal, x: records, y: client, title: Training records}

  # --- cifar --------------------------------------------------------------------------------------

  scan_cifar:
    foreach: ${cifar}
    do:
      <<: *scan
      cmd: ${python} -m stages.scan_cifar ${key}
      params: ["cifar.${key}"]
      outs: ["data/work/cifar/${key}/scan"]

  cifar_pickles:
    foreach: ${cifar}
    do:
      desc: Write each worker's pickle
      cmd: ${python} -m stages.cifar_pickles ${key}
      deps:
        ["data/work/cifar/${key}/scan/fingerprint.json",
         "data/work/cifar/${key}/scan/cifar_pickles.json",
         stages/cifar_pickles.py, stages/support, shardsmith/core, shardsmith/cli/console.py,
         shardsmith/pipelines/table.py, shardsmith/build/engine, shardsmith/sources/files,
         shardsmith/formats/manifest.py, shardsmith/formats/provenance.py,
         shardsmith/formats/npy.py, shardsmith/formats/cifar.py, shardsmith/formats/partition.py,
         shardsmith/formats/safe_pickle.py, shardsmith/formats/worker_pickle.py,
         shardsmith/images/cifar.py, shardsmith/policy, shardsmith/sources/cifar,
         shardsmith/sources/columns.py, shardsmith/sources/matrix.py,
         shardsmith/sources/metadata.py, shardsmith/build/sinks/worker_pickle.py,
         shardsmith/build/transforms/cifar.py, shardsmith/pipelines/cifar.py,
         shardsmith/pipelines/partitioning.py]
      outs: ["data/shards/cifar/${key}"]

  validate_cifar:
    foreach: ${cifar}
    do:
      cmd: ${python} -m stages.validate cifar ${key}
      deps: ["data/shards/cifar/${key}", stages, shardsmith]
      outs: ["data/work/cifar/${key}/validation.json"]
      metrics: ["reports/cifar/${key}/metrics.json": *in_git]
      plots: ["reports/cifar/${key}/clients.csv": *client_sizes]

  # --- imagenet -----------------------------------------------------------------------------------

  scan_imagenet:
    foreach: ${imagenet}
    do:
      <<: *scan
      cmd: ${python} -m stages.scan_imagenet ${key}
      params: ["imagenet.${key}"]
      outs: ["data/work/imagenet/${key}/scan"]

  imagenet_index:
    foreach: ${imagenet}
    do:
      desc: List the label of every record
      cmd: ${python} -m stages.imagenet_index ${key}
      deps:
        ["data/work/imagenet/${key}/scan/fingerprint.json",
         "data/work/imagenet/${key}/scan/imagenet_index.json",
         stages, shardsmith]
      outs: ["data/work/imagenet/${key}/index"]

  select_classes:
    foreach: ${imagenet}
    do:
      desc: Choose the classes
      cmd: ${python} -m stages.select_classes ${key}
      deps:
        ["data/work/imagenet/${key}/index",
         "data/work/imagenet/${key}/scan/select_classes.json",
         stages, shardsmith]
      outs: ["data/work/imagenet/${key}/classes.json"]

  imagenet_subset:
    foreach: ${imagenet}
    do:
      desc: Write the subset and its DALI indexes
      cmd: ${python} -m stages.imagenet_subset ${key}
      deps:
        ["data/work/imagenet/${key}/scan/fingerprint.json",
         "data/work/imagenet/${key}/scan/imagenet_subset.json",
         "data/work/imagenet/${key}/classes.json",
         stages/imagenet_subset.py, stages/support, shardsmith/core, shardsmith/cli/console.py,
         shardsmith/pipelines/table.py, shardsmith/build/engine, shardsmith/sources/files,
         shardsmith/formats/manifest.py, shardsmith/formats/provenance.py,
         shardsmith/formats/npy.py, shardsmith/formats/example.py, shardsmith/formats/tfrecord.py,
         shardsmith/formats/glance.py, shardsmith/images/sniff.py, shardsmith/policy/classes,
         shardsmith/sources/class_list.py, shardsmith/sources/tfrecord,
         shardsmith/build/sinks/tfrecord.py, shardsmith/pipelines/imagenet.py]
      outs: ["data/shards/imagenet/${key}"]

  validate_imagenet:
    foreach: ${imagenet}
    do:
      cmd: ${python} -m stages.validate imagenet ${key}
      deps: ["data/shards/imagenet/${key}", stages, shardsmith]
      outs: ["data/work/imagenet/${key}/validation.json"]
      metrics: ["reports/imagenet/${key}/metrics.json": *in_git]
      plots: ["reports/imagenet/${key}/clients.csv": *client_sizes]

  # --- imagefolder --------------------------------------------------------------------------------

  scan_imagefolder:
    foreach: ${imagefolder}
    do:
      <<: *scan
      cmd: ${python} -m stages.scan_imagefolder ${key}
      params: ["imagefolder.${key}"]
      outs: ["data/work/imagefolder/${key}/scan"]

  image_cache:
    foreach: ${imagefolder}
    do:
      desc: Decode the chosen classes into arrays
      cmd: ${python} -m stages.image_cache ${key}
      deps:
        ["data/work/imagefolder/${key}/scan/fingerprint.json",
         "data/work/imagefolder/${key}/scan/image_cache.json",
         stages/image_cache.py, stages/support, shardsmith/core, shardsmith/cli/console.py,
         shardsmith/pipelines/table.py, shardsmith/build/engine, shardsmith/sources/files,
         shardsmith/formats/manifest.py, shardsmith/formats/provenance.py,
         shardsmith/formats/npy.py, shardsmith/images, shardsmith/policy/classes,
         shardsmith/sources/class_list.py, shardsmith/sources/folder,
         shardsmith/build/sinks/array.py, shardsmith/build/transforms/pictures.py,
         shardsmith/pipelines/imagefolder.py, shardsmith/pipelines/subsets.py,
         requirements/pillow.txt]
      outs: ["data/shards/imagefolder/${key}"]

  validate_imagefolder:
    foreach: ${imagefolder}
    do:
      cmd: ${python} -m stages.validate imagefolder ${key}
      deps: ["data/shards/imagefolder/${key}", stages, shardsmith]
      outs: ["data/work/imagefolder/${key}/validation.json"]
      metrics: ["reports/imagefolder/${key}/metrics.json": *in_git]
      plots: ["reports/imagefolder/${key}/clients.csv": *client_sizes]

  # --- segmentation -------------------------------------------------------------------------------

  scan_segmentation:
    foreach: ${segmentation}
    do:
      <<: *scan
      cmd: ${python} -m stages.scan_segmentation ${key}
      params: ["segmentation.${key}"]
      outs: ["data/work/segmentation/${key}/scan"]

  tfrecord_pack:
    foreach: ${segmentation}
    do:
      desc: Pack the images and masks
      cmd: ${python} -m stages.tfrecord_pack ${key}
      deps:
        ["data/work/segmentation/${key}/scan/fingerprint.json",
         "data/work/segmentation/${key}/scan/tfrecord_pack.json",
         stages/tfrecord_pack.py, stages/support, shardsmith/core, shardsmith/cli/console.py,
         shardsmith/pipelines/table.py, shardsmith/build/engine, shardsmith/sources/files,
         shardsmith/formats/manifest.py, shardsmith/formats/provenance.py,
         shardsmith/formats/npy.py, shardsmith/formats/example.py, shardsmith/formats/tfrecord.py,
         shardsmith/images, shardsmith/policy/shares.py, shardsmith/sources/pairs,
         shardsmith/sources/palette.py, shardsmith/build/sinks/tfrecord.py,
         shardsmith/build/transforms/pictures.py, shardsmith/build/transforms/segmentation.py,
         shardsmith/pipelines/packing.py, shardsmith/pipelines/segmentation.py,
         requirements/pillow.txt]
      outs: ["data/shards/segmentation/${key}"]

  validate_segmentation:
    foreach: ${segmentation}
    do:
      cmd: ${python} -m stages.validate segmentation ${key}
      deps: ["data/shards/segmentation/${key}", stages, shardsmith]
      outs: ["data/work/segmentation/${key}/validation.json"]
      metrics: ["reports/segmentation/${key}/metrics.json": *in_git]
      plots: ["reports/segmentation/${key}/clients.csv": *client_sizes]

  # --- split --------------------------------------------------------------------------------------

  scan_split:
    foreach: ${split}
    do:
      <<: *scan
      cmd: ${python} -m stages.scan_split ${key}
      params: ["split.${key}"]
      outs: ["data/work/split/${key}/scan"]

  split_index:
    foreach: ${split}
    do:
      desc: List the label of every sample
      cmd: ${python} -m stages.split_index ${key}
      deps:
        ["data/work/split/${key}/scan/fingerprint.json",
         "data/work/split/${key}/scan/split_index.json",
         stages, shardsmith]
      outs: ["data/work/split/${key}/index"]

  partition:
    foreach: ${split}
    do:
      desc: Decide where each sample goes
      cmd: ${python} -m stages.partition ${key}
      deps:
        ["data/work/split/${key}/index",
         "data/work/split/${key}/scan/partition.json",
         stages, shardsmith]
      outs: ["data/work/split/${key}/partition.json"]

  write_shards:
    foreach: ${split}
    do:
      desc: Write the clients and holdouts
      cmd: ${python} -m stages.write_shards ${key}
      deps:
        ["data/work/split/${key}/scan/fingerprint.json",
         "data/work/split/${key}/scan/write_shards.json",
         "data/work/split/${key}/partition.json",
         stages/write_shards.py, stages/support, shardsmith/core, shardsmith/cli/console.py,
         shardsmith/formats, shardsmith/images, shardsmith/policy, shardsmith/sources,
         shardsmith/build, shardsmith/pipelines, requirements/pillow.txt]
      outs: ["data/shards/split/${key}"]

  validate_split:
    foreach: ${split}
    do:
      cmd: ${python} -m stages.validate split ${key}
      deps: ["data/shards/split/${key}", stages, shardsmith]
      outs: ["data/work/split/${key}/validation.json"]
      metrics: ["reports/split/${key}/metrics.json": *in_git]
      plots: ["reports/split/${key}/clients.csv": *client_sizes]

  # --- sweep --------------------------------------------------------------------------------------

  scan_sweep:
    foreach: ${sweep}
    do:
      <<: *scan
      cmd: ${python} -m stages.scan_sweep ${key}
      params: ["sweep.${key}"]
      outs: ["data/work/sweep/${key}/scan"]

  sweep:
    foreach: ${sweep}
    do:
      desc: Write a partition for each combination
      cmd: ${python} -m stages.sweep ${key}
      deps:
        ["data/work/sweep/${key}/scan/fingerprint.json",
         "data/work/sweep/${key}/scan/sweep.json",
         stages, shardsmith]
      outs: ["data/shards/sweep/${key}"]

  validate_sweep:
    foreach: ${sweep}
    do:
      cmd: ${python} -m stages.validate sweep ${key}
      deps: ["data/shards/sweep/${key}", stages, shardsmith]
      outs: ["data/work/sweep/${key}/validation.json"]
      metrics: ["reports/sweep/${key}/metrics.json": *in_git]
      plots: ["reports/sweep/${key}/clients.csv": *client_sizes]

  # --- report -------------------------------------------------------------------------------------

  report:
    desc: Write one page about every dataset
    cmd: ${python} -m stages.report
    deps: [reports, stages, shardsmith, requirements/pillow.txt]
    outs: [data/report.html]
