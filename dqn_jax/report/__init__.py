"""Tables, figures and the HTML page, drawn from run folders."""
