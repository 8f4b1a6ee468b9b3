"""The report: one HTML file, with Plotly's script inside it."""
