"""The results of a diagnosis, as text, HTML, Markdown, tables and files."""
