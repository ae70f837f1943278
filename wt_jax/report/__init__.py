"""Tables, figures and the page, from `results.json` alone, and videos."""
