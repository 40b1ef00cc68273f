// Runs the WebAssembly build of Perfetto's trace processor, which expects to be a web worker.
//
//   deno run --allow-read trace_processor.js FOLDER < requests > responses
//
// Both streams are TraceProcessorRpcStream messages.
import { readFileSync, writeSync } from "node:fs";
import { runInNewContext } from "node:vm";

const [folder] = Deno.args;
const worker = {
  WorkerGlobalScope: class {},
  location: { href: "" },
  XMLHttpRequest: class {
    open(_method, name) {
      this.response = readFileSync(`${folder}/${name}`);
    }
    send() {}
  },
  console: { ...console, log: console.error },
  crypto,
  performance,
  TextDecoder,
  TypeError,
  Uint8Array,
  WebAssembly,
};
worker.self = worker;
runInNewContext(readFileSync(`${folder}/engine_bundle.js`, "utf8"), worker);
await new Promise((resolve) => setTimeout(resolve));

const port = {
  postMessage(bytes) {
    for (let done = 0; done < bytes.length;) done += writeSync(1, bytes, done);
  },
};
worker.onmessage({ data: port });
port.onmessage({ data: new Uint8Array(readFileSync(0)) });
