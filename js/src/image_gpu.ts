// Runs a picture's launches on WebGPU.
import { BoundpackError, CorruptStreamError } from "./errors.js";
import { KERNELS } from "./image_kernels.js";
import type { ImagePlan, Launch } from "./image_plan.js";

/** WebGPU is absent, or has failed. */
export class DeviceError extends BoundpackError {
  override name = "DeviceError";
}

const MOST_BUFFER_BYTES = 2 ** 31; // kernels count in 32 bits
const UNIFORM_BYTES = 256; // the alignment that every adapter accepts
const SUBMITTED = 12; // dispatches at a time, so that the page can draw between them
const STATUS_BYTES = 4;
const ERROR_FILTERS = ["validation", "out-of-memory", "internal"] as const;

type Pipelines = Record<string, GPUComputePipeline>;

interface Dispatch {
  launch: Launch;
  firstGroup: number;
  groups: number;
}

export class Gpu {
  readonly bufferBytes: number;
  private readonly layout: GPUBindGroupLayout;
  private readonly pipelines = new Map<string, Promise<GPUComputePipeline>>();

  constructor(private readonly device: GPUDevice) {
    const { maxBufferSize, maxStorageBufferBindingSize } = device.limits;
    const most = Math.min(maxBufferSize, maxStorageBufferBindingSize, MOST_BUFFER_BYTES);
    this.bufferBytes = most - (most % 4);
    const types = ["uniform", "read-only-storage", "storage", "storage", "uniform"] as const;
    this.layout = device.createBindGroupLayout({
      entries: types.map((type, binding) => ({
        binding,
        visibility: GPUShaderStage.COMPUTE,
        buffer: { type, hasDynamicOffset: binding === 0 },
      })),
    });
  }

  /** Gives the RGBA. */
  async run(plan: ImagePlan): Promise<Uint8ClampedArray<ArrayBuffer>> {
    const buffers: GPUBuffer[] = [];
    const allocate = (size: number, usage: number): GPUBuffer => {
      const buffer = this.device.createBuffer({ size, usage });
      buffers.push(buffer);
      return buffer;
    };
    try {
      const pipelines = await this.compiled(plan.launches);
      const copies = await this.checked(() => this.submit(plan, pipelines, allocate));
      await Promise.all(copies.map((it) => it.mapAsync(GPUMapMode.READ)));
      const [status, ...pieces] = copies.map((it) => new Uint8Array(it.getMappedRange()));
      if (status.some(Boolean)) throw new CorruptStreamError("a lane does not end as it should");
      return joined(pieces);
    } catch (error) {
      // WebGPU's own failures, such as a lost device, are all of this class.
      if (!(error instanceof DOMException)) throw error;
      throw new DeviceError(`WebGPU failed: ${error.message}`, { cause: error });
    } finally {
      for (const buffer of buffers) buffer.destroy();
    }
  }

  private async compiled(launches: Launch[]): Promise<Pipelines> {
    const named = launches.map(async ({ kernel }) => [kernel, await this.pipeline(kernel)]);
    return Object.fromEntries(await Promise.all(named));
  }

  /** Each kernel is compiled when a picture first needs it. */
  private pipeline(kernel: string): Promise<GPUComputePipeline> {
    let pipeline = this.pipelines.get(kernel);
    if (!pipeline) {
      pipeline = this.device.createComputePipelineAsync({
        layout: this.device.createPipelineLayout({ bindGroupLayouts: [this.layout] }),
        compute: { module: this.device.createShaderModule({ code: KERNELS[kernel] }) },
      });
      this.pipelines.set(kernel, pipeline);
    }
    return pipeline;
  }

  /** WebGPU throws nothing when a call fails. `work` must not wait, or its scopes would mix. */
  private async checked<T>(work: () => T): Promise<T> {
    for (const filter of ERROR_FILTERS) this.device.pushErrorScope(filter);
    let result: T;
    let errors: Promise<GPUError | null>[];
    try {
      result = work();
    } finally {
      errors = ERROR_FILTERS.map(() => this.device.popErrorScope());
    }
    const error = (await Promise.all(errors)).find(Boolean);
    if (error) throw new DeviceError(`WebGPU failed: ${error.message}`);
    return result;
  }

  /** Gives buffers to map: a copy of the status, and one of each target. */
  private submit(
    plan: ImagePlan,
    pipelines: Pipelines,
    allocate: (size: number, usage: number) => GPUBuffer,
  ): GPUBuffer[] {
    const { device } = this;
    const { STORAGE, UNIFORM, COPY_SRC, COPY_DST, MAP_READ } = GPUBufferUsage;
    const upload = (data: ArrayBuffer, usage: number): GPUBuffer => {
      const buffer = allocate(data.byteLength, usage | COPY_DST);
      device.queue.writeBuffer(buffer, 0, data);
      return buffer;
    };
    const dispatches = dispatchesOf(plan.launches, device.limits.maxComputeWorkgroupsPerDimension);
    const words = upload(plan.words.buffer, STORAGE | UNIFORM);
    const model = { buffer: words, size: plan.modelBytes };
    const shared = [
      { buffer: upload(uniformsOf(dispatches), UNIFORM), size: UNIFORM_BYTES },
      { buffer: words },
      { buffer: allocate(plan.workBytes, STORAGE) },
    ];
    const results = [STATUS_BYTES, ...plan.targets].map((it) => allocate(it, STORAGE | COPY_SRC));
    const bindings = results.map((buffer) =>
      device.createBindGroup({
        layout: this.layout,
        entries: [...shared, { buffer }, model].map((resource, binding) => ({ binding, resource })),
      }),
    );
    for (let start = 0; start < dispatches.length; start += SUBMITTED) {
      const encoder = device.createCommandEncoder();
      const pass = encoder.beginComputePass();
      for (const [n, { launch, groups }] of dispatches.slice(start, start + SUBMITTED).entries()) {
        pass.setPipeline(pipelines[launch.kernel]);
        pass.setBindGroup(0, bindings[launch.target + 1], [(start + n) * UNIFORM_BYTES]);
        pass.dispatchWorkgroups(groups);
      }
      pass.end();
      device.queue.submit([encoder.finish()]);
    }
    const encoder = device.createCommandEncoder();
    const copies = results.map((result) => {
      const copy = allocate(result.size, MAP_READ | COPY_DST);
      encoder.copyBufferToBuffer(result, 0, copy, 0, result.size);
      return copy;
    });
    device.queue.submit([encoder.finish()]);
    return copies;
  }
}

function dispatchesOf(launches: Launch[], mostGroups: number): Dispatch[] {
  const dispatches: Dispatch[] = [];
  for (const launch of launches)
    for (let firstGroup = 0; firstGroup < launch.groups; firstGroup += mostGroups)
      dispatches.push({
        launch,
        firstGroup,
        groups: Math.min(launch.groups - firstGroup, mostGroups),
      });
  return dispatches;
}

function uniformsOf(dispatches: Dispatch[]): ArrayBuffer {
  const uniforms = new ArrayBuffer(dispatches.length * UNIFORM_BYTES);
  for (const [n, { launch, firstGroup }] of dispatches.entries())
    new Uint32Array(uniforms, n * UNIFORM_BYTES).set([firstGroup, ...launch.numbers]);
  return uniforms;
}

function joined(pieces: Uint8Array[]): Uint8ClampedArray<ArrayBuffer> {
  const whole = new Uint8ClampedArray(pieces.reduce((sum, it) => sum + it.length, 0));
  let at = 0;
  for (const piece of pieces) {
    whole.set(piece, at);
    at += piece.length;
  }
  return whole;
}

let opening: Promise<Gpu | undefined> | undefined;

async function requestGpu(): Promise<Gpu | undefined> {
  const adapter = await globalThis.navigator?.gpu?.requestAdapter();
  if (!adapter) return undefined;
  const { maxBufferSize, maxStorageBufferBindingSize } = adapter.limits;
  const device = await adapter.requestDevice({
    requiredLimits: { maxBufferSize, maxStorageBufferBindingSize },
  });
  device.lost.then(() => {
    opening = undefined; // the next picture gets a new one
  });
  return new Gpu(device);
}

/** One device serves all pictures. There is none where the runtime offers no adapter. */
export function openGpu(): Promise<Gpu | undefined> {
  opening ??= requestGpu().catch((error: Error) => {
    opening = undefined;
    throw new DeviceError(`WebGPU cannot be opened: ${error.message}`, { cause: error });
  });
  return opening;
}
