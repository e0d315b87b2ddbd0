// Closes an operator while Node is still inside the TLS read that brought an answer, and collects garbage right there.
import { setFlagsFromString } from 'node:v8';
import { runInNewContext } from 'node:vm';
import { createOperator, Namespace } from 'rxkube';
import { silent } from '../../support/silent.js';

setFlagsFromString('--expose-gc');
const collectGarbage = runInNewContext('gc');

for (let round = 0; round < 5; round++) {
  const op = createOperator({ name: 'spec.example.com', logger: silent });
  await op.client.get(Namespace, 'default');
  await op.close();
  collectGarbage();
  collectGarbage();
}
