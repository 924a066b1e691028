"""What `boundpack view` serves. The page itself is built from js/viewer."""
