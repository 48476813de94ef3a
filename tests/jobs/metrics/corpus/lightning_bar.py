import sys
import time

import lightning
import torch
from lightning.pytorch.callbacks import RichProgressBar, TQDMProgressBar


class Line(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        self.layer = torch.nn.Linear(1, 1)

    def training_step(self, x):
        time.sleep(0.02)
        loss = torch.nn.functional.mse_loss(self.layer(x), 3 * x)
        self.log("train_loss", loss, prog_bar=True)
        return loss

    def validation_step(self, x):
        self.log("val/loss", torch.nn.functional.mse_loss(self.layer(x), 3 * x), prog_bar=True)

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), 0.1)


lightning.seed_everything(0)
rows = torch.utils.data.DataLoader(torch.rand(40, 1), batch_size=8)
bar = RichProgressBar() if "rich" in sys.argv else TQDMProgressBar()
options = {"default_root_dir": "/tmp/lightning", "enable_checkpointing": False, "enable_model_summary": False}
lightning.Trainer(max_epochs=3, callbacks=[bar], **options).fit(Line(), rows, rows)
