"""Policy files of other tools: a reader and a writer for each format."""
