"""Reading and checking BPMN, DMN and form files. Nothing here is imported until its first use."""
