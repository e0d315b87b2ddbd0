export function importBundled(...files: string[]): Promise<void>;
export function shareLibrary(folder: string): Promise<void>;
export function bundle(programs: string[][], options?: { logLevel?: 'error' | 'silent' }): Promise<void>;
