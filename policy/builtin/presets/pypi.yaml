version: 1
allow:
  - pypi.org
  - files.pythonhosted.org
