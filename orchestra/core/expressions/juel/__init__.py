"""JUEL, the `${…}` of Camunda 7, Operaton and Flowable, for BPMN files, forms and decisions.

Operators bind and convert their operands as Java's do. Some expressions that Java refuses have a
value here, because stored versions hold them: the operators and functions of orchestra's own
language, `+` between texts that are not numbers, and `empty` of a variable that is not set.
"""
