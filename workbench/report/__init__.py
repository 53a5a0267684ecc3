"""A shareable report, as HTML or Markdown."""
