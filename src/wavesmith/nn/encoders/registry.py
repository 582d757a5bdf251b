"""The audio encoders that settings can name, and the front ends that feed them."""

from wavesmith.nn.encoders.campplus import CamPlusSettings
from wavesmith.nn.encoders.custom import CustomSettings
from wavesmith.nn.encoders.deepspeech2 import DeepSpeech2Settings
from wavesmith.nn.encoders.ecapa import EcapaSettings
from wavesmith.nn.encoders.ge2e import Ge2eSettings
from wavesmith.nn.encoders.onnx_encoder import OnnxSettings
from wavesmith.nn.encoders.pase import PaseSettings
from wavesmith.nn.encoders.resnet import ResNetSettings
from wavesmith.nn.encoders.spectrogram_transformer import AstSettings, CedSettings
from wavesmith.nn.encoders.spectrum import SpectrumSettings
from wavesmith.nn.encoders.tdnn import TdnnSettings
from wavesmith.nn.encoders.wav2vec2 import Wav2Vec2Settings
from wavesmith.nn.encoders.whisper import WhisperSettings
from wavesmith.nn.frontends.efficientat import EfficientAtSettings
from wavesmith.nn.frontends.kaldi import KaldiFbankSettings
from wavesmith.nn.frontends.mel import MelSettings
from wavesmith.nn.frontends.spectrogram import SpectrogramSettings
from wavesmith.nn.frontends.vggish import VggishSettings
from wavesmith.nn.frontends.waveform import WaveformSettings

AnyFrontEnd = (
    MelSettings | KaldiFbankSettings | VggishSettings | EfficientAtSettings | SpectrogramSettings | WaveformSettings
)
AnyAudioEncoder = (
    TdnnSettings
    | EcapaSettings
    | CamPlusSettings
    | ResNetSettings
    | Ge2eSettings
    | DeepSpeech2Settings
    | PaseSettings
    | WhisperSettings
    | Wav2Vec2Settings
    | AstSettings
    | CedSettings
    | OnnxSettings
    | SpectrumSettings
    | CustomSettings
)
