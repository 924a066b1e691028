// Hands jobs to workers.
import type { Jobs } from "./worker.js";

const MOST_WORKERS = 6;

interface Waiting {
  resolve(result: unknown): void;
  reject(error: Error): void;
}

export class Pool {
  private readonly members: { worker: Worker; waiting: Map<number, Waiting> }[];
  private jobs = 0;
  private failure?: Error;

  constructor() {
    const length = Math.min(navigator.hardwareConcurrency || 2, MOST_WORKERS);
    this.members = Array.from({ length }, () => {
      const worker = new Worker(new URL("worker.js", import.meta.url), { type: "module" });
      const waiting = new Map<number, Waiting>();
      worker.onmessage = ({ data: { id, result, error } }) => {
        if (error === undefined) waiting.get(id)?.resolve(result);
        else waiting.get(id)?.reject(new Error(error));
        waiting.delete(id);
      };
      worker.onerror = ({ message }) => {
        this.failure = new Error(message ?? "the decoder, worker.js, did not start");
        for (const it of waiting.values()) it.reject(this.failure);
        waiting.clear();
      };
      return { worker, waiting };
    });
  }

  /** Each worker decodes one job while another waits for the network. */
  get room(): number {
    return 2 * this.members.length;
  }

  run<Name extends keyof Jobs>(
    name: Name,
    ...inputs: Parameters<Jobs[Name]>
  ): ReturnType<Jobs[Name]> {
    const idlest = this.members.reduce((a, b) => (b.waiting.size < a.waiting.size ? b : a));
    return new Promise((resolve, reject) => {
      if (this.failure) throw this.failure;
      const id = this.jobs++;
      idlest.waiting.set(id, { resolve, reject });
      idlest.worker.postMessage({ id, name, inputs });
    }) as ReturnType<Jobs[Name]>;
  }

  close(): void {
    for (const { worker } of this.members) worker.terminate();
  }
}
