"""Until `imagenet` calls `format.open_tfrecords`."""

Keys = object
