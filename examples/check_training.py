"""Find out why a deep network does not learn, follow the advice, and check it again."""

from sklearn.datasets import make_moons

import nn

x, y = make_moons(200, noise=0.15, random_state=0)
reports = {}
for activation in ["sigmoid", "tanh"]:
    model = nn.MLP([2, *[16] * 7, 1], activation, seed=0)
    optimizer = nn.SGD(model.parameters(), lr=0.1)
    reports[activation] = nn.check_training(model, x, y, nn.bce_with_logits, optimizer)
    print(reports[activation], end="\n\n")
reports["sigmoid"].plot().savefig("check_training.png")
