import torch
from transformers import Trainer, TrainingArguments, set_seed


class Line(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.layer = torch.nn.Linear(1, 1)

    def forward(self, x, labels):
        return {"loss": torch.nn.functional.mse_loss(self.layer(x), labels)}


set_seed(0)
rows = [{"x": x, "labels": 3 * x} for x in torch.rand(80, 1)]
options = {"logging_steps": 5, "eval_strategy": "epoch", "save_strategy": "no", "report_to": [], "use_cpu": True}
arguments = TrainingArguments("/tmp/trainer", num_train_epochs=2, learning_rate=0.1, **options)
trainer = Trainer(Line(), arguments, train_dataset=rows, eval_dataset=rows[:16])
trainer.train()
print("It logged", [(each["step"], each["loss"]) for each in trainer.state.log_history if "loss" in each])
