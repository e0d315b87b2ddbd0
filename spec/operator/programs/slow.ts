// A handler that finishes only once the operator has been told to stop.
import { once } from 'node:events';
import { ConfigMap, createOperator } from 'rxkube';
import { handle } from 'rxkube/operators';

const op = createOperator({ name: 'slow.example.com', namespaces: [process.env.NAMESPACE!] });
const create = async () => {
  console.log('handling');
  await once(process, 'SIGTERM');
};
await op.run(op.watch(ConfigMap).pipe(handle('slow', { create })));
console.log(`stopped with ${process.listenerCount('SIGTERM') + process.listenerCount('SIGINT')} signal listeners`);
