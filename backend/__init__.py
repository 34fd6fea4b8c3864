"""The `panfusion` command and the HTTP service. Installed under the name `panfusion_backend`."""
