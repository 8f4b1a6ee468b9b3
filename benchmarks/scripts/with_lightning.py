import lightning
import torch
from step_log import StepLog
from torch_parts import loader, network


class Classifier(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        self.network, self.step_log = network(), StepLog()

    def training_step(self, batch):
        x, y = batch
        return torch.nn.functional.cross_entropy(self.network(x), y)

    def on_train_batch_end(self, outputs, batch, index):
        self.step_log.add(len(batch[0]))

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), 0.01, momentum=0.9)


trainer = lightning.Trainer(max_epochs=-1, logger=False, enable_checkpointing=False)
trainer.fit(Classifier(), loader())
