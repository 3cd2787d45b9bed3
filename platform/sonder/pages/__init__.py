"""What every report is built on: one page layout, and figures that go inside the page."""
