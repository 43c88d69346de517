# No console and no exams: only results, metrics and, with --record, a session.
nodes:
  exam: null
  keeper: null
  console: null
