import closedform as cf

test_equations = cf.claim_tests("paper.tex")
