import { killGroup } from './process-group.js';

process.on('disconnect', () => killGroup(process.pid));
process.channel?.unref();
