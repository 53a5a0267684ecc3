"""Data files. Installed as workbench.assets; read them with workbench.storage.asset."""
