"""What all the packages share: checks of arguments, boxes, bytes, files, threads and progress."""
