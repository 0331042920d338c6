"""The formats of the blobs that more than one process reads. Each is typed over any `BlobStore`."""
