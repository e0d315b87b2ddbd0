export { freePort } from '../../lib/testing/control-plane/free-port.js';
