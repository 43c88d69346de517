"""The bedside console: a web application with no build step, which loads nothing from outside."""
