export type {
  AnsweredConversion,
  Conversion,
  ConversionPipeline,
  ConversionRequest,
  ConversionSteps,
  ObjectAt,
} from './types.js';
