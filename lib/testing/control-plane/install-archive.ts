import { createHash } from 'node:crypto';
import { createWriteStream } from 'node:fs';
import { chmod, mkdir, readdir, rm } from 'node:fs/promises';
import { basename, join } from 'node:path';
import { pipeline } from 'node:stream/promises';
import type { Archive } from './envtest-archives.js';

const PROGRAM = /^(etcd|kube-apiserver|kubectl|kube-controller-manager)(\.exe)?$/;

/** Downloads an envtest archive and, only if its checksum is right, unpacks its programs into `directory`. */
export async function installFromArchive(
  archive: Archive,
  directory: string,
  onProgress: (message: string) => void,
): Promise<void> {
  await mkdir(directory, { recursive: true });
  const file = join(directory, 'archive.tar.gz');
  const sha512 = await download(archive.url, file, onProgress);
  if (sha512 !== archive.sha512.toLowerCase()) {
    throw new Error(`the SHA-512 checksum is ${sha512}, not ${archive.sha512}; the download was damaged or altered`);
  }

  const { extract } = await import('tar');
  await extract({
    file,
    cwd: directory,
    filter: (path, entry) => 'type' in entry && entry.type === 'File' && PROGRAM.test(basename(path)),
    onReadEntry: entry => void (entry.path = basename(entry.path)),
  });
  await rm(file);
  for (const program of await readdir(directory)) await chmod(join(directory, program), 0o755);
}

async function download(url: string, file: string, onProgress: (message: string) => void): Promise<string> {
  const response = await fetch(url);
  if (!response.ok || !response.body) {
    await response.body?.cancel();
    throw new Error(`the server answered ${response.status}`);
  }
  const total = Number(response.headers.get('content-length'));
  const hash = createHash('sha512');
  let received = 0;
  let reportedTenths = 0;

  async function* measure(chunks: AsyncIterable<Uint8Array>): AsyncIterable<Uint8Array> {
    for await (const chunk of chunks) {
      hash.update(chunk);
      received += chunk.length;
      const tenths = total > 0 ? Math.floor((received / total) * 10) : 0;
      if (tenths > reportedTenths) onProgress(`downloaded ${tenths * 10}% of ${(total / 1e6).toFixed(1)} MB`);
      reportedTenths = tenths;
      yield chunk;
    }
  }

  await pipeline(measure(response.body), createWriteStream(file));
  return hash.digest('hex');
}
